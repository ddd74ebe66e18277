import type { Resource } from '../api/resource.ts';
import { isDefined } from './define.ts';

/** Whether the resource leaves some of its schema's rules to a validating webhook. */
export function needsWebhook(resource: Resource): boolean {
  return isDefined(resource) && resource.definition.validateInWebhook === true;
}

/** Runs the schema of one part of `object`. Each message starts with its path. There are none if the part is valid. */
export async function checkSchema(resource: Resource, object: object, part: 'spec' | 'status'): Promise<string[]> {
  const schema = isDefined(resource) ? resource.definition[part] : undefined;
  const value = (object as Record<string, unknown>)[part];
  if (!schema || (part === 'status' && value === undefined)) return [];
  const { issues = [] } = await schema['~standard'].validate(value);
  return issues.map(({ message, path = [] }) => {
    const keys = path.map((step) => (typeof step === 'object' ? step.key : step));
    return `${part}${keys.map((key) => (typeof key === 'number' ? `[${key}]` : `.${String(key)}`)).join('')}: ${message}`;
  });
}
