// The permissions that follow from a controller's declarations.
import { Event } from '../api/builtins.ts';
import type { Cache } from './caches.ts';
import type { Need } from './definition.ts';

/** What the context of any controller may use. */
export function primaryNeeds(primary: Cache): Need[] {
  const { resource } = primary;
  const usual = { namespaces: () => primary.namespaces, optional: true };
  return [
    { ...usual, resource, verbs: ['get'] },
    { ...usual, resource, subresource: 'status', verbs: ['patch'] },
    {
      ...usual,
      resource: Event,
      verbs: ['create', 'patch'],
      ...(!resource.namespaced && { namespaces: () => ['default'] }),
    },
  ];
}

/** `verbs` are those given to `owns`. */
export function childNeeds(primary: Cache, cache: Cache, verbs: readonly string[] | undefined): Need[] {
  const usual = { resource: cache.resource, namespaces: () => cache.namespaces };
  return [
    { ...usual, verbs: verbs ?? ['create', 'patch'] },
    // `ctx.delete` and `ctx.prune` need these, and so does an apply that meets an object which the cache lacks.
    { ...usual, verbs: verbs ? [] : ['get', 'delete'], unchecked: true },
    // Where the OwnerReferencesPermissionEnforcement admission plugin runs, `blockOwnerDeletion` needs this.
    {
      resource: primary.resource,
      subresource: 'finalizers',
      verbs: ['update'],
      namespaces: () => primary.namespaces,
      optional: true,
    },
  ];
}
