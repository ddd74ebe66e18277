import { UsageError } from '../core/errors.ts';
import type { KubeObject } from './object.ts';

export interface ResourceDefinition {
  /** Empty for the core group. */
  readonly group: string;
  readonly version: string;
  readonly kind: string;
  readonly plural: string;
  readonly namespaced: boolean;
}

/** Says where objects of type `T` live in the API. */
export interface Resource<T extends KubeObject = KubeObject> extends ResourceDefinition {
  readonly apiVersion: string;
  /** Carries the object type for the compiler. It has no value. */
  readonly _type?: T;
}

/** Marks a resource whose objects are created from an `Input`, which may leave out the fields that have defaults. */
export interface CreatedFrom<Input extends KubeObject> {
  /** Carries the type for the compiler. It has no value. */
  readonly _input?: Input;
}

const NAME = /^[A-Za-z0-9]([-A-Za-z0-9.]*[A-Za-z0-9])?$/;

/** Describes a resource, usually a custom one. */
export function resource<T extends KubeObject = KubeObject>(definition: ResourceDefinition): Resource<T> {
  const { group, version, kind, plural, namespaced } = definition;
  for (const [field, value] of Object.entries({ group: group === '' ? 'core' : group, version, kind, plural })) {
    if (typeof value !== 'string' || !NAME.test(value)) {
      throw new UsageError(`a resource's ${field} must be a DNS-style name, not ${JSON.stringify(value)}`);
    }
  }
  if (typeof namespaced !== 'boolean') throw new UsageError(`say whether ${kind} is namespaced: true or false`);
  const apiVersion = group ? `${group}/${version}` : version;
  return Object.freeze({ group, version, kind, plural, namespaced, apiVersion });
}

/** The name that kubectl and RBAC messages use: `pods`, `deployments.apps`. */
export function qualifiedName({ plural, group }: ResourceDefinition): string {
  return group ? `${plural}.${group}` : plural;
}

/** Versions of one resource are views of the same stored objects. */
export function sameResource(a: ResourceDefinition, b: ResourceDefinition): boolean {
  return a.group === b.group && a.plural === b.plural;
}

export function checkResource(resource: Resource): void {
  if (typeof resource?.apiVersion !== 'string')
    throw new UsageError('name a resource: a built-in one, or resource({…})');
}
