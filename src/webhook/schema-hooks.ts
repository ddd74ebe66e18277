// Enforces the rules of a resource's schema that its CRD cannot carry.
import { isDeepStrictEqual } from 'node:util';
import type { Resource } from '../api/resource.ts';
import type { Kube } from '../client/client.ts';
import { listOf } from '../core/text.ts';
import { isDefined } from '../crd/define.ts';
import { checkSchema } from '../crd/validate.ts';
import { AdmissionDenied } from './errors.ts';
import { type Hook, hookOf } from './hook.ts';
import type { AdmissionRequest } from './types.ts';

const PARTS = ['spec', 'status'] as const;
const MAX_NAMED = 10;

type Parts = Partial<Record<(typeof PARTS)[number], unknown>>;
type Scale = { readonly spec?: { readonly replicas?: number } };

/** As with a CRD's own rules, a request is checked against the version that it names. */
export function schemaHooks(resource: Resource, kube: Kube): Hook[] {
  const onWrite = (object: Parts, { oldObject }: AdmissionRequest): Promise<void> => check(resource, object, oldObject);
  const hooks: Hook[] = [
    { ...hookOf('validate', resource, onWrite, { name: 'schema' }), subresources: ['', 'status'] },
  ];
  const path = replicasPathOf(resource);
  // A review of `scale` holds only the count, so the rest of the spec is read.
  const onScale = async ({ spec }: Scale, { namespace, name = '', signal }: AdmissionRequest): Promise<void> => {
    const stored = await kube.get(resource, { namespace, name }, { signal });
    await check(resource, withValue(stored, String(path).split('.').slice(1), spec?.replicas ?? 0) as Parts, stored);
  };
  if (path)
    hooks.push(hookOf('validate', resource, onScale, { name: 'schema', subresource: 'scale', operations: ['UPDATE'] }));
  return hooks.map((hook) => ({ ...hook, matchPolicy: 'Exact' }));
}

/** Undefined unless the resource has the `scale` subresource. */
export function replicasPathOf(resource: Resource): string | undefined {
  return isDefined(resource) ? resource.definition.scale?.specReplicasPath : undefined;
}

/** A part that has not changed is not checked, so that an object stored under older rules can still lose its finalizers. */
async function check(resource: Resource, object: Parts, before: object | undefined): Promise<void> {
  const changed = PARTS.filter((part) => !isDeepStrictEqual(object[part], (before as Parts | undefined)?.[part]));
  const problems = (await Promise.all(changed.map((part) => checkSchema(resource, object, part)))).flat();
  if (problems.length > 0) throw new AdmissionDenied(listOf(problems, MAX_NAMED), { code: 422 });
}

function withValue(object: unknown, [field, ...rest]: readonly string[], value: number): unknown {
  const record = object as Record<string, unknown> | undefined;
  return field === undefined ? value : { ...record, [field]: withValue(record?.[field], rest, value) };
}
