// Tells an object that a cache does not watch from one that does not exist.
import { nameOf, type ObjectName, type ObjectRef } from '../api/key.ts';
import { matchesFields } from '../client/field-selector.ts';
import type { Query } from './sources.ts';

/** Whether the field selector rules out every object with these values. What is left undefined may be anything. */
export function rulesOut({ fieldSelector }: Query, metadata: Partial<ObjectName>, nodeName?: string): boolean {
  // The server takes `spec.host` as another name for a pod's `spec.nodeName`.
  return matchesFields(fieldSelector, { metadata, spec: { nodeName, host: nodeName } }) === false;
}

/** Names the option that keeps an object out of a cache for all of the object's life, if one does. */
export function excludedBy(
  query: Query,
  namespaces: readonly string[] | undefined,
  ref: ObjectRef,
): string | undefined {
  const named = nameOf(ref);
  if (namespaces && !namespaces.includes(named.namespace ?? '')) return '`namespaces`';
  const isPod = query.resource.apiVersion === 'v1' && query.resource.plural === 'pods';
  const node = isPod ? (ref as { spec?: { nodeName?: string } }).spec?.nodeName : undefined;
  // A pod may start with no node, and never leaves the one that it gets.
  const excluded = node ? rulesOut(query, named, '') && rulesOut(query, named, node) : rulesOut(query, named);
  return excluded ? `the fieldSelector ${JSON.stringify(query.fieldSelector)}` : undefined;
}
