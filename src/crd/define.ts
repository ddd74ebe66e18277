import type {
  CustomResourceColumnDefinition,
  CustomResourceSubresourceScale,
  ValidationRule,
} from '../api/generated/apiextensions.ts';
import type { Condition } from '../api/generated/meta.ts';
import { isLetterLabel } from '../api/names.ts';
import type { KubeObject } from '../api/object.ts';
import { type CreatedFrom, type Resource, type ResourceDefinition, resource } from '../api/resource.ts';
import { UsageError } from '../core/errors.ts';
import { checkKnown } from '../core/options.ts';
import type { StandardSchema } from './standard-schema.ts';

/** A column of `kubectl get`. Its `type` is taken from the schema unless you give one. */
export interface PrinterColumn extends Omit<CustomResourceColumnDefinition, 'type'> {
  readonly type?: 'string' | 'integer' | 'number' | 'boolean' | 'date';
}

/** One version of a custom resource. */
export interface DefineResourceOptions<
  Spec extends StandardSchema = StandardSchema,
  Status extends StandardSchema = StandardSchema,
> extends ResourceDefinition {
  readonly spec: Spec;
  /** The fields of the status besides `conditions` and `observedGeneration`, which every defined resource has. */
  readonly status?: Status | undefined;
  /** What `kubectl explain` says of the kind. */
  readonly description?: string | undefined;
  readonly shortNames?: readonly string[] | undefined;
  /** Groups that `kubectl get` lists together, such as `all`. */
  readonly categories?: readonly string[] | undefined;
  readonly printerColumns?: readonly PrinterColumn[] | undefined;
  /** Paths that a field selector may name, such as `.spec.color`. Needs Kubernetes 1.31. */
  readonly selectableFields?: readonly string[] | undefined;
  /** Serves the `scale` subresource, for `kubectl scale` and autoscalers. */
  readonly scale?: CustomResourceSubresourceScale | undefined;
  /** CEL rules on the whole object. They can read `self.metadata.name`, `self.spec` and `self.status`. */
  readonly rules?: readonly ValidationRule[] | undefined;
  /** Leaves the rules that a CRD cannot carry to the manager's validating webhook. Otherwise `crdOf` refuses them. */
  readonly validateInWebhook?: boolean | undefined;
  /** Stores objects in this version. Default: the oldest version is the stored one. */
  readonly storage?: boolean | undefined;
  /** Default: true. */
  readonly served?: boolean | undefined;
  /** Makes the server warn those who use this version. A string is the warning's text. */
  readonly deprecated?: boolean | string | undefined;
}

/** A resource that carries its schema. It works wherever a `Resource` does. */
export interface DefinedResource<T extends KubeObject = KubeObject> extends Resource<T> {
  /** What `defineResource` was given. */
  readonly definition: DefineResourceOptions;
}

/** The type of a resource's objects, as in `type App = ObjectOf<typeof App>`. */
export type ObjectOf<R extends Resource> = NonNullable<R['_type']>;

/** `T`, read-only at every depth. */
export type Frozen<T> = T extends string | number | boolean
  ? T
  : T extends object
    ? { readonly [K in keyof T]: Frozen<T[K]> }
    : T;

/** The fields that `ctx.setStatus` and `ctx.setCondition` keep in every status. */
export interface StandardStatus {
  readonly conditions?: readonly Condition[];
  readonly observedGeneration?: number;
}

/** An object of a defined resource. */
export interface DefinedObject<Spec, Status> extends KubeObject {
  readonly spec: Frozen<Spec>;
  readonly status?: Frozen<Status> & StandardStatus;
}

const OPTIONS: readonly (keyof DefineResourceOptions)[] = [
  'group',
  'version',
  'kind',
  'plural',
  'namespaced',
  'spec',
  'status',
  'description',
  'shortNames',
  'categories',
  'printerColumns',
  'selectableFields',
  'scale',
  'rules',
  'validateInWebhook',
  'storage',
  'served',
  'deprecated',
];

/** Defines one version of a custom resource by its schemas. They give the objects' type, and `crdOf` gives the CRD. */
export function defineResource<SpecInput, Spec, StatusInput = unknown, Status = unknown>(
  options: DefineResourceOptions<StandardSchema<SpecInput, Spec>, StandardSchema<StatusInput, Status>>,
): DefinedResource<DefinedObject<Spec, Status>> & CreatedFrom<DefinedObject<SpecInput, StatusInput>> {
  checkKnown('defineResource', options, OPTIONS);
  const descriptor = resource<DefinedObject<Spec, Status>>(options);
  checkNames(options);
  checkTypes(options);
  checkStandard(`${options.kind}'s spec`, options.spec);
  if (options.status !== undefined) checkStandard(`${options.kind}'s status`, options.status);
  return Object.freeze({ ...descriptor, definition: Object.freeze({ ...options }) });
}

export function isDefined<T extends KubeObject>(resource: Resource<T>): resource is DefinedResource<T> {
  return (resource as Partial<DefinedResource> | undefined)?.definition?.spec !== undefined;
}

/** A CRD's names are narrower than those of `resource`, which also describes built-in kinds. */
function checkNames({ group, version, kind, plural, shortNames = [], categories = [] }: DefineResourceOptions): void {
  if (!group.includes('.') || group !== group.toLowerCase()) {
    throw new UsageError(`${kind}'s group must be a domain in lower case, such as example.com, not "${group}"`);
  }
  for (const name of [version, plural, kind.toLowerCase(), shortNames, categories].flat()) {
    if (!isLetterLabel(name)) {
      throw new UsageError(
        `${kind} cannot use the name ${JSON.stringify(name)}; use up to 63 lower-case letters, digits and dashes, ` +
          'starting with a letter',
      );
    }
  }
}

function checkTypes(options: DefineResourceOptions): void {
  for (const name of ['shortNames', 'categories', 'printerColumns', 'selectableFields', 'rules'] as const) {
    if (!Array.isArray(options[name] ?? [])) throw new UsageError(`${options.kind}'s ${name} must be a list`);
  }
  for (const name of ['validateInWebhook', 'storage', 'served'] as const) {
    if (typeof (options[name] ?? false) !== 'boolean') {
      throw new UsageError(`${options.kind}'s ${name} must be true or false`);
    }
  }
  if (options.rules?.some((it) => typeof it?.rule !== 'string')) {
    throw new UsageError(`${options.kind}'s rules must be a list of { rule, message }`);
  }
}

function checkStandard(what: string, schema: StandardSchema | undefined): void {
  const standard = schema?.['~standard'];
  if (typeof standard?.validate !== 'function') {
    throw new UsageError(`${what} must be a Standard Schema, such as z.object({…}) of Zod 4`);
  }
  if (typeof standard.jsonSchema?.input !== 'function') {
    throw new UsageError(
      `${what} is a ${standard.vendor} schema that gives no JSON Schema; use Zod 4.2 or later (not zod/mini), ` +
        'or wrap a Valibot schema in toStandardJsonSchema',
    );
  }
}
