import { Lease } from '../api/builtins.ts';
import { denied, resourceName } from '../client/access-review.ts';
import type { Kube } from '../client/client.ts';
import { currentUser } from '../client/current-user.ts';
import { describe } from '../client/errors.ts';
import { selectedName } from '../client/field-selector.ts';
import { type Lack, manifestFor } from '../client/rbac-manifest.ts';
import type { Cache } from '../controller/caches.ts';
import type { Need } from '../controller/definition.ts';
import { policyYaml } from '../election/fence/policy.ts';
import { fenceRights, userToImpersonate } from '../election/fence/rights.ts';
import type { LeaseName } from '../election/options.ts';
import { PreflightError } from './errors.ts';

const MAX_NAMED = 5;

export function cacheNeed(cache: Cache): Need {
  const name = selectedName(cache.query.fieldSelector);
  return { resource: cache.resource, name, verbs: ['list', 'watch'], namespaces: () => cache.namespaces };
}

/** The part of `leaderElection` or `sharding` that decides what the cluster must provide. */
export interface LeaseSettings extends LeaseName {
  readonly fence?: boolean | undefined;
  /** Set under sharding. */
  readonly shards?: number | undefined;
}

export function leaseNeeds({ namespace, name, shards }: LeaseSettings): Need[] {
  const lease = { resource: Lease, namespaces: () => [namespace] };
  // RBAC cannot limit `create` to a name.
  return [
    { ...lease, name, verbs: ['get', 'update', ...(shards === undefined ? [] : ['patch'])] },
    { ...lease, nameless: true, verbs: ['create'] },
  ];
}

/**
 * Asks the server about each need, and rejects with a PreflightError if one that is not optional is denied.
 * The rights of a fence depend on who the user is, so they follow from `lease` and are not among the needs.
 */
export async function preflight(
  kube: Kube,
  needs: readonly Need[],
  signal: AbortSignal,
  lease?: LeaseSettings,
): Promise<void> {
  const forFence = lease?.fence ? fenceRights(lease, await userToImpersonate(kube, { signal })) : [];
  const lacks = await denied(kube, [...questionsFor(needs.filter(({ unchecked }) => !unchecked)), ...forFence], {
    signal,
  });
  const required = lacks.filter(({ optional }) => !optional);
  if (required.length === 0) {
    const named = lacks.slice(0, MAX_NAMED).map(inWords);
    if (lacks.length > 0)
      kube.logger.info(
        { denied: named, count: lacks.length },
        'some permissions that reconcilers often use are missing',
      );
    return;
  }
  const user = await userName(kube, signal);
  const more = required.length > MAX_NAMED ? `, and ${required.length - MAX_NAMED} more` : '';
  const summary = `${user ? `user ${JSON.stringify(user)}` : 'this user'} may not ${required.slice(0, MAX_NAMED).map(inWords).join(', ')}${more}`;
  // Whoever lacks the rights of the fence most likely lacks its policy too.
  const policy = lease && forFence.some((right) => lacks.includes(right)) ? `---\n${await policyYaml(lease)}` : '';
  throw new PreflightError(summary, (await manifestFor(lacks, user)) + policy);
}

/** One for each verb in each namespace, without repeats. */
export function questionsFor(needs: readonly Need[]): Lack[] {
  const questions = new Map<string, Lack>();
  for (const { resource, subresource, name, nameless, verbs, namespaces, optional = false } of needs) {
    for (const namespace of (resource.namespaced && namespaces()) || [undefined]) {
      for (const verb of verbs) {
        const question = { verb, resource, subresource, name, nameless, namespace, optional };
        const id = JSON.stringify([verb, resource.group, resourceName(question), name, namespace]);
        if (!(optional && questions.has(id))) questions.set(id, question);
      }
    }
  }
  return [...questions.values()];
}

function inWords(lack: Lack): string {
  const everywhere = lack.resource.namespaced && !lack.namespace ? ' in all namespaces' : '';
  return describe({ ...lack, resource: resourceName(lack) }) + everywhere;
}

/** Undefined where the server will not say, as before Kubernetes 1.28. */
async function userName(kube: Kube, signal: AbortSignal): Promise<string | undefined> {
  return currentUser(kube, { signal })
    .then((user) => user.username)
    .catch(() => undefined);
}
