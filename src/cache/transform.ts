import type { KubeObject } from '../api/object.ts';
import { UsageError } from '../core/errors.ts';
import { deepFreeze } from '../core/freeze.ts';

export type Transform = (object: never) => KubeObject;

/** Runs a user's transform and checks its result. The metadata fields in `kept` are put back if it changed them. */
export function transformed(transform: Transform, received: KubeObject, kept: ReadonlySet<string>): KubeObject {
  const object = transform(received as never);
  if (object instanceof Promise) {
    object.catch(() => {});
    throw new UsageError('it must not be async');
  }
  for (const field of ['name', 'namespace', 'uid', 'resourceVersion'] as const) {
    if (object?.metadata?.[field] !== received.metadata[field]) throw new UsageError(`it must keep metadata.${field}`);
  }
  return deepFreeze(kept.size > 0 ? withMetadataOf(received, object, kept) : object);
}

/** `object` with these fields of its metadata as `received` has them. */
function withMetadataOf(received: KubeObject, object: KubeObject, fields: ReadonlySet<string>): KubeObject {
  const changed = [...fields].filter(
    (field) => Reflect.get(object.metadata, field) !== Reflect.get(received.metadata, field),
  );
  if (changed.length === 0) return object;
  const restored = Object.fromEntries(changed.map((field) => [field, Reflect.get(received.metadata, field)]));
  const metadata = { ...object.metadata, ...restored };
  return Object.assign(Object.create(Object.getPrototypeOf(object)), object, { metadata });
}
