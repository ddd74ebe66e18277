import { isDeepStrictEqual } from 'node:util';
import type { Resource } from '../api/resource.ts';
import { listOf } from '../core/text.ts';
import { checkSchema } from '../crd/validate.ts';
import { AdmissionDenied } from './errors.ts';
import { type Hook, hookOf } from './hook.ts';
import type { AdmissionRequest } from './types.ts';

const PARTS = ['spec', 'status'] as const;
const MAX_NAMED = 10;

type Parts = Partial<Record<(typeof PARTS)[number], unknown>>;

/**
 * Enforces the rules of a resource's schema that its CRD cannot carry. A part that has not changed is not checked, so
 * that an object stored under older rules can still lose its finalizers.
 */
export function schemaHook(resource: Resource): Hook {
  const validate = async (object: Parts, { oldObject }: AdmissionRequest): Promise<void> => {
    const changed = PARTS.filter((part) => !isDeepStrictEqual(object[part], (oldObject as Parts | undefined)?.[part]));
    const problems = (await Promise.all(changed.map((part) => checkSchema(resource, object, part)))).flat();
    if (problems.length > 0) throw new AdmissionDenied(listOf(problems, MAX_NAMED), { code: 422 });
  };
  // As with a CRD's own rules, a request is checked against the version that it names.
  return {
    ...hookOf('validate', resource, validate, { name: 'schema' }),
    subresources: ['', 'status'],
    matchPolicy: 'Exact',
  };
}
