import { nameOf, type ObjectRef } from '../api/key.ts';
import { checkResource, qualifiedName, type Resource } from '../api/resource.ts';
import { UsageError } from '../core/errors.ts';
import { checkSelectorLength } from '../core/limits.ts';
import type { Action } from './errors.ts';
import type { Selection } from './options.ts';

export type Query = Readonly<Record<string, string | number | boolean | undefined>>;

/** Where a request goes, and what it means in RBAC's terms. */
export interface Target {
  readonly path: string;
  readonly action: Action;
}

export function collectionTarget(verb: string, resource: Resource, scope: string | undefined): Target {
  checkResource(resource);
  const namespace = resource.namespaced ? scope : undefined;
  const root = resource.group ? '/apis' : '/api';
  const within = namespace === undefined ? '' : `/namespaces/${segment('namespace', namespace)}`;
  return {
    path: `${root}/${resource.apiVersion}${within}/${resource.plural}`,
    action: { verb, resource: qualifiedName(resource), namespace },
  };
}

export function objectTarget(verb: string, resource: Resource, ref: ObjectRef, subresource?: string): Target {
  checkResource(resource);
  const { namespace, name } = nameOf(ref);
  if (!resource.namespaced && typeof ref === 'string' && namespace !== undefined) {
    throw new UsageError(`${qualifiedName(resource)} have no namespace: drop it from ${JSON.stringify(ref)}`);
  }
  const { path, action } = collectionTarget(verb, resource, requireNamespace(resource, namespace));
  const suffix = subresource === undefined ? '' : `/${segment('subresource', subresource)}`;
  return {
    path: `${path}/${segment('name', name)}${suffix}`,
    action: { ...action, resource: action.resource + suffix, name },
  };
}

export function requireNamespace(resource: Resource, namespace: string | undefined): string | undefined {
  if (namespace || !resource.namespaced) return namespace;
  throw new UsageError(
    `${qualifiedName(resource)} are namespaced: give a namespace, in the options, the metadata or a key like "shop/web-0"`,
  );
}

/** The server decodes a path before it routes it, so escaping alone would not keep these as text. */
export function segment(what: string, text: string): string {
  if (typeof text !== 'string' || /^\.{0,2}$|[/%]|\p{Surrogate}/u.test(text)) {
    throw new UsageError(`${JSON.stringify(text)} cannot be a ${what}: it is empty, "." or "..", or holds "/" or "%"`);
  }
  return encodeURIComponent(text);
}

export function selectorQuery({ labelSelector, fieldSelector }: Selection): Query {
  for (const selector of [labelSelector, fieldSelector]) {
    if (typeof (selector ?? '') !== 'string') throw new UsageError('give the selector as text; see formatSelector');
    checkSelectorLength(selector ?? '');
  }
  return { labelSelector: labelSelector || undefined, fieldSelector: fieldSelector || undefined };
}

/** Narrows a field selector to the object of this name. */
export function withName(fieldSelector: string | undefined, name: string): string {
  return [fieldSelector, `metadata.name=${name.replace(/[\\,=]/g, '\\$&')}`].filter(Boolean).join();
}

export function withQuery(path: string, query: Query = {}): string {
  const search = new URLSearchParams();
  for (const name of Object.keys(query)) if (query[name] !== undefined) search.append(name, String(query[name]));
  return search.size > 0 ? `${path}?${search}` : path;
}
