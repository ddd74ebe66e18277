// Each verb as the HTTP request that it makes.

import { keyOf, type ObjectName, type ObjectRef } from '../api/key.ts';
import type { KubeObject } from '../api/object.ts';
import type { Resource } from '../api/resource.ts';
import { UsageError } from '../core/errors.ts';
import { unicodeEscape } from '../core/text.ts';
import { encodeBody, jsonValue } from './body.ts';
import { isRecord } from './codec/wire.ts';
import type * as O from './options.ts';
import { collectionTarget, objectTarget, type Query, requireNamespace, selectorQuery, type Target } from './paths.ts';
import type { Call } from './requester.ts';
import { withoutStringData } from './string-data.ts';

const PATCH_TYPES = {
  merge: 'application/merge-patch+json',
  strategic: 'application/strategic-merge-patch+json',
  json: 'application/json-patch+json',
};

const VERBS = { GET: 'get', POST: 'create', PUT: 'update', PATCH: 'patch', DELETE: 'delete' };

export function get(resource: Resource, ref: ObjectRef, options: O.GetOptions): Call {
  return { ...objectTarget('get', resource, ref, options.subresource), method: 'GET' };
}

export function create(resource: Resource, object: object, options: O.WriteOptions): Call {
  if (options.subresource) throw new UsageError('to create a subresource, call `subresource`');
  const { namespace, name } = nameIn(object);
  const { path, action } = collectionTarget('create', resource, requireNamespace(resource, namespace));
  return {
    path,
    action: { ...action, name },
    method: 'POST',
    query: writeQuery(options),
    body: typed(resource, object),
  };
}

export function update(resource: Resource, object: KubeObject, options: O.WriteOptions): Call {
  const target = objectTarget('update', resource, nameIn(object), options.subresource);
  if (!object.kind || object.kind === 'PartialObjectMetadata') {
    throw new UsageError(
      `cannot update ${target.action.resource} ${JSON.stringify(keyOf(object))}: it has no kind, so it is taken to be ` +
        'cut down by `select` or `metadataOnly`, and would erase the other fields; patch it, or get it whole first',
    );
  }
  return { ...target, method: 'PUT', query: writeQuery(options), body: encodeBody(object) };
}

export function patch(resource: Resource, ref: ObjectRef, changes: unknown, options: O.PatchOptions): Call {
  const type = options.type ?? (Array.isArray(changes) ? 'json' : 'merge');
  if (!Object.hasOwn(PATCH_TYPES, type))
    throw new UsageError(`a patch's type is merge, strategic or json, not ${type}`);
  return {
    ...objectTarget('patch', resource, ref, options.subresource),
    method: 'PATCH',
    query: writeQuery(options),
    contentType: PATCH_TYPES[type],
    body: encodeBody(changes),
  };
}

export function apply(resource: Resource, object: object, options: O.ApplyOptions): Call {
  return {
    ...objectTarget('patch', resource, nameIn(object), options.subresource),
    method: 'PATCH',
    // An apply refuses unknown fields anyway. Validation would only have the server parse the body again, for duplicate keys.
    query: {
      ...writeQuery(options),
      force: options.force || undefined,
      fieldValidation: options.fieldValidation ?? 'Ignore',
    },
    contentType: 'application/apply-patch+yaml',
    // The server reads this as YAML, which forbids these characters or takes them for line breaks.
    body: typed(resource, asApplied(resource, object)).replace(
      /[\x7f-\x9f\u2028\u2029\ufeff\ufffe\uffff]/g,
      unicodeEscape,
    ),
  };
}

/** A copy of `object` in plain JSON values, as an apply sends it. */
export function asApplied<T extends object>(resource: Resource, object: T): T {
  const copy = withoutStringData(resource, jsonValue(object) as T);
  dropNullCreationTimes(copy);
  return copy;
}

/** Go programs print this null in every template. In a custom resource a create drops it, but an apply refuses it. */
function dropNullCreationTimes(value: unknown): void {
  if (typeof value !== 'object' || value === null) return;
  const { metadata } = value as { metadata?: unknown };
  if (isRecord(metadata) && metadata.creationTimestamp === null) delete metadata.creationTimestamp;
  for (const item of Object.values(value)) dropNullCreationTimes(item);
}

export function remove(resource: Resource, ref: ObjectRef, options: O.DeleteOptions): Call {
  return { ...objectTarget('delete', resource, ref), method: 'DELETE', body: encodeBody(deleteOptions(options)) };
}

export function removeAll(resource: Resource, options: O.Selection & O.DeleteOptions): Call {
  return {
    ...collectionTarget('deletecollection', resource, requireNamespace(resource, options.namespace)),
    method: 'DELETE',
    query: selectorQuery(options),
    body: encodeBody(deleteOptions(options)),
  };
}

export function deleteOptions({
  preconditions,
  propagationPolicy,
  gracePeriodSeconds,
  dryRun,
}: O.DeleteOptions): object {
  return { preconditions, propagationPolicy, gracePeriodSeconds, dryRun: dryRun ? ['All'] : undefined };
}

export function subresource(resource: Resource, ref: ObjectRef, name: string, options: O.RawRequestOptions): Call {
  return untyped((verb) => objectTarget(verb, resource, ref, name), options);
}

export function raw(path: string, options: O.RawRequestOptions): Call {
  if (!/^\/[!-~]*$/.test(path) || /[?#]/.test(path)) {
    throw new UsageError(`a path starts with "/", is escaped, and has its query in \`query\`: ${JSON.stringify(path)}`);
  }
  return untyped((verb) => ({ path, action: { verb, resource: path } }), options);
}

export function review({ verb, resource, subresource, namespace, name }: O.Access): Call {
  const { group, plural, namespaced } = resource;
  const resourceAttributes = { verb, group, resource: plural, subresource, name, ...(namespaced && { namespace }) };
  const body = { spec: { resourceAttributes } };
  return { ...raw('/apis/authorization.k8s.io/v1/selfsubjectaccessreviews', { body }), harmless: true };
}

function untyped(target: (verb: string) => Target, options: O.RawRequestOptions): Call {
  const { body, query, method = body === undefined ? 'GET' : 'POST' } = options;
  if (!Object.hasOwn(VERBS, method)) throw new UsageError(`the method is one of ${Object.keys(VERBS).join(', ')}`);
  return {
    ...target(VERBS[method]),
    method,
    query,
    body: body === undefined ? undefined : encodeBody(body),
    ...(method === 'PATCH' && { contentType: PATCH_TYPES.merge }),
  };
}

function writeQuery({ fieldManager, fieldValidation, dryRun }: O.WriteOptions): Query {
  return { fieldManager, fieldValidation, dryRun: dryRun ? 'All' : undefined };
}

function nameIn(object: { readonly metadata?: ObjectName }): ObjectName {
  if (!object?.metadata) throw new UsageError('the object has no metadata');
  return object.metadata;
}

function typed({ apiVersion, kind }: Resource, object: Partial<KubeObject>): string {
  return encodeBody({ ...object, apiVersion: object.apiVersion ?? apiVersion, kind: object.kind ?? kind });
}
