import { UsageError } from '../core/errors.ts';

export interface ObjectName {
  readonly namespace?: string | undefined;
  readonly name: string;
}

/** Names one object: its key (`shop/web-0`, or `node-1` without a namespace), its name parts, or itself. */
export type ObjectRef = string | ObjectName | { readonly metadata: ObjectName };

/** An object's key: `namespace/name`, or `name` when it is cluster-scoped. */
export function keyOf(ref: ObjectRef): string {
  if (typeof ref === 'string') return ref;
  const { namespace, name } = nameOf(ref);
  return namespace ? `${namespace}/${name}` : name;
}

export function nameOf(ref: ObjectRef): ObjectName {
  if (typeof ref === 'object' && ref) return 'metadata' in ref ? ref.metadata : ref;
  if (typeof ref !== 'string') throw new UsageError(`expected an object or its name, not ${String(ref)}`);
  const slash = ref.indexOf('/');
  return slash < 0 ? { name: ref } : { namespace: ref.slice(0, slash), name: ref.slice(slash + 1) };
}
