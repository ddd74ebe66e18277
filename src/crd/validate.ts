import type { Resource } from '../api/resource.ts';
import { isDefined } from './define.ts';
import { partSchema, STANDARD_STATUS } from './object-schema.ts';
import { Findings, Place, stepTo } from './place.ts';
import { omit } from './props.ts';
import type { StandardSchema } from './standard-schema.ts';

/** For each status schema, the standard fields that it does not declare itself. */
const added = new WeakMap<StandardSchema, readonly string[]>();

/** Whether the resource leaves some of its schema's rules to a validating webhook. */
export function needsWebhook(resource: Resource): boolean {
  return isDefined(resource) && resource.definition.validateInWebhook === true;
}

/** Runs the schema of one part of `object`. Each message starts with its path. There are none if the part is valid. */
export async function checkSchema(resource: Resource, object: object, part: 'spec' | 'status'): Promise<string[]> {
  const schema = isDefined(resource) ? resource.definition[part] : undefined;
  const value = (object as Record<string, object | undefined>)[part];
  if (!schema || (part === 'status' && !value)) return [];
  const { issues = [] } = await schema['~standard'].validate(part === 'status' ? ownStatus(schema, value) : value);
  return issues.map(({ message, path = [] }) => {
    const steps = path.map((step) => stepTo(typeof step === 'object' ? step.key : step));
    return `${part}${steps.join('')}: ${message}`;
  });
}

/** A strict schema would refuse the fields that kinform adds to the status. */
function ownStatus(schema: StandardSchema, status: object = {}): object {
  let names = added.get(schema);
  if (!names) {
    const { properties = {} } = partSchema(schema, new Place(new Findings(), 'status'));
    names = Object.keys(STANDARD_STATUS).filter((name) => !(name in properties));
    added.set(schema, names);
  }
  return omit(status, names);
}
