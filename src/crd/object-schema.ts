// The schema of a whole object: its spec, its status with the standard fields, and its rules.
import { toError, UsageError } from '../core/errors.ts';
import type { DefineResourceOptions } from './define.ts';
import type { JsonSchema } from './json-schema.ts';
import { Findings, Place } from './place.ts';
import { isEmpty, type Props, pick } from './props.ts';
import type { StandardSchema } from './standard-schema.ts';
import { structural } from './structural.ts';
import { valibotOptions } from './valibot-notes.ts';
import { ZOD_OPTIONS } from './zod-notes.ts';

const GENERATION: Props = { type: 'integer', format: 'int64', minimum: 0 };

/** The limits are those of Kubernetes' own Condition type. */
export const STANDARD_STATUS: Readonly<Record<string, Props>> = {
  observedGeneration: { ...GENERATION, description: 'The generation that the controller last reconciled.' },
  conditions: {
    type: 'array',
    description: 'What the controller has observed, with one entry for each type.',
    'x-kubernetes-list-type': 'map',
    'x-kubernetes-list-map-keys': ['type'],
    items: {
      type: 'object',
      required: ['type', 'status', 'reason', 'message', 'lastTransitionTime'],
      properties: {
        type: {
          type: 'string',
          description: 'What the condition is about, such as Ready.',
          maxLength: 316,
          pattern:
            '^([a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?[A-Za-z0-9]([-\\w.]*[A-Za-z0-9])?$',
        },
        status: { type: 'string', description: 'Whether it holds.', enum: ['True', 'False', 'Unknown'] },
        reason: {
          type: 'string',
          description: 'Why, as one CamelCase word.',
          maxLength: 1024,
          pattern: '^[A-Za-z]([\\w,:]*\\w)?$',
        },
        message: { type: 'string', description: 'Why, for a person to read.', maxLength: 32_768 },
        lastTransitionTime: { type: 'string', description: 'When the status last changed.', format: 'date-time' },
        observedGeneration: { ...GENERATION, description: 'The generation that the condition was worked out from.' },
      },
    },
  },
};

/** Throws a UsageError that lists whatever the server and the webhook would not enforce between them. */
export function objectSchema(definition: DefineResourceOptions): Props {
  const findings = new Findings();
  const spec = partSchema(definition.spec, new Place(findings, 'spec'));
  const atStatus = new Place(findings, 'status');
  const status = definition.status ? partSchema(definition.status, atStatus) : { type: 'object' };
  if (status.type !== 'object' || status.additionalProperties) {
    atStatus.refuse('it must be an object with named fields, since conditions and observedGeneration are added to it');
  }
  report(definition, findings);

  const optional = spec.default !== undefined || mayBeAbsent(definition.spec);
  const defaulted = !optional && acceptsEmpty(spec);
  return {
    type: 'object',
    ...pick(definition, ['description']),
    ...(!(optional || defaulted) && { required: ['spec'] }),
    properties: {
      apiVersion: { type: 'string' },
      kind: { type: 'string' },
      metadata: { type: 'object' },
      spec: defaulted ? { ...spec, default: {} } : spec,
      status: { ...status, properties: { ...STANDARD_STATUS, ...status.properties } },
    },
    ...(definition.rules?.length && { 'x-kubernetes-validations': definition.rules }),
  };
}

export function partSchema({ '~standard': standard }: StandardSchema, at: Place): Props {
  const libraryOptions = { zod: ZOD_OPTIONS, valibot: valibotOptions() }[standard.vendor];
  let json: JsonSchema;
  try {
    json = standard.jsonSchema.input({ target: 'draft-2020-12', libraryOptions });
  } catch (cause) {
    throw new UsageError(`${standard.vendor} gives no JSON Schema for ${at.path}: ${toError(cause).message}`, {
      cause,
    });
  }
  return structural(json, at);
}

function report({ kind, version, validateInWebhook }: DefineResourceOptions, { lost, refused }: Findings): void {
  const lines = (found: readonly string[]): string => [...new Set(found)].map((line) => `\n  ${line}`).join('');
  if (refused.length > 0)
    throw new UsageError(`the schema of ${kind} ${version} cannot become a CRD:${lines(refused)}`);
  if (lost.length === 0 || validateInWebhook) return;
  throw new UsageError(
    `a CRD cannot carry these rules of ${kind} ${version}:${lines(lost)}\n` +
      'Write each in a form that the server checks, such as a CEL rule in x-kubernetes-validations, ' +
      "or set validateInWebhook: true to have the manager's webhook enforce them.",
  );
}

/** JSON Schema cannot say that the whole value is optional, so the schema itself is asked. */
function mayBeAbsent(schema: StandardSchema): boolean {
  const result = schema['~standard'].validate(undefined);
  if (!(result instanceof Promise)) return result.issues === undefined;
  result.catch(() => {});
  return false;
}

/** Such a spec defaults to `{}`, so that an object written without one still gets the defaults of its fields. */
function acceptsEmpty(spec: Props): boolean {
  const demands = ['required', 'minProperties', 'enum', 'allOf', 'anyOf', 'oneOf', 'x-kubernetes-validations'];
  return spec.type === 'object' && isEmpty(pick(spec, demands));
}
