// All that was declared on a manager, and what follows from it: its own resources, its webhooks and its permissions.
import { Namespace, Secret } from '../api/builtins.ts';
import type { Resource } from '../api/resource.ts';
import type { Cache } from '../controller/caches.ts';
import type { ClusterSet } from '../controller/clusters/cluster.ts';
import { type Definition, isRemote, type Need } from '../controller/definition.ts';
import { UsageError } from '../core/errors.ts';
import { needsWebhook } from '../crd/validate.ts';
import { targetsOf } from '../webhook/configurations.ts';
import { Conversions } from '../webhook/conversions.ts';
import type { Hook } from '../webhook/hook.ts';
import { replicasPathOf, schemaHooks } from '../webhook/schema-hooks.ts';
import { type ServerSettings, secretOf } from '../webhook/settings.ts';
import type { TaskGroup } from './options.ts';
import { cacheNeed, type LeaseSettings, leaseNeeds } from './preflight.ts';
import type { Task } from './runnable-group.ts';

/** A child in another cluster is marked with the ID of its owner's cluster. */
const CLUSTER_ID_NEED: Need = {
  resource: Namespace,
  name: 'kube-system',
  verbs: ['get'],
  namespaces: () => undefined,
  optional: true,
};

export class Declarations {
  readonly definitions: Definition[] = [];
  readonly tasks: Record<TaskGroup, Task[]> = { servers: [], replicas: [], leader: [] };
  readonly conversions = new Conversions();
  /** Those given to `manager.needs`. */
  readonly otherNeeds: Need[] = [];
  readonly #hooks: Hook[] = [];
  readonly #clusters: ClusterSet;

  constructor(clusters: ClusterSet) {
    this.#clusters = clusters;
  }

  /** Those of the manager's own cluster. What an added cluster must provide is for its owner to see to. */
  get caches(): Cache[] {
    return this.#clusters.home.caches;
  }

  /** What the controllers have declared in the manager's own cluster. */
  get #atHome(): Definition[] {
    return this.definitions.flatMap((own) => [own, ...own.others.values()]).filter(({ cluster }) => cluster.isHome);
  }

  /**
   * The resources that it reconciles, owns, reviews or converts. The operator ships the CRDs of the defined ones.
   * Whether an optional resource's CRD is installed is for someone else to decide.
   */
  get ownResources(): Resource[] {
    const controlled = this.#atHome
      .flatMap((definition) => [...(isRemote(definition) ? [] : [definition.primary]), ...definition.children])
      .filter(({ query }) => !query.optional);
    return [
      ...new Set([...[...controlled, ...this.#hooks].map(({ resource }) => resource), ...this.conversions.resources]),
    ];
  }

  /** The user's, and one for each own resource whose schema is enforced by a webhook. */
  get hooks(): Hook[] {
    return [
      ...this.#hooks,
      ...this.ownResources.filter(needsWebhook).flatMap((resource) => schemaHooks(resource, this.#clusters.home.kube)),
    ];
  }

  addHook(hook: Hook): void {
    if (hook.type === 'validate' && hook.path.endsWith('-schema') && needsWebhook(hook.resource)) {
      throw new UsageError('the name "schema" is kept for the webhook that validateInWebhook adds');
    }
    if (this.#hooks.some(({ path, name }) => path === hook.path || name === hook.name)) {
      throw new UsageError(`there is already a webhook at ${hook.path}; give this one a name`);
    }
    this.#hooks.push(hook);
  }

  /** Refuses to install a CRD whose schema has rules that nothing would enforce. */
  checkEnforced(resources: readonly Resource[], webhooks: ServerSettings | undefined): void {
    const enforced = webhooks ? this.ownResources : [];
    const unenforced = resources.find((resource) => needsWebhook(resource) && !enforced.includes(resource));
    if (!unenforced) return;
    const remedy = webhooks ? 'declare a controller or a webhook for it' : 'give the manager the option webhooks';
    throw new UsageError(`${unenforced.apiVersion} ${unenforced.kind} has validateInWebhook, so ${remedy}`);
  }

  /** Every permission that the manager's own client needs, but for those of a fence. */
  needs(lease: LeaseSettings | undefined, webhooks: ServerSettings | undefined): Need[] {
    const scaled = webhooks ? this.ownResources.filter((own) => needsWebhook(own) && replicasPathOf(own)) : [];
    return [
      ...this.caches.map(cacheNeed),
      ...this.#atHome.flatMap(({ needs }) => needs),
      ...(this.#clusters.added.length > 0 && this.#atHome.some((own) => !isRemote(own)) ? [CLUSTER_ID_NEED] : []),
      ...this.otherNeeds,
      ...scaled.map((resource) => ({ resource, verbs: ['get'], namespaces: () => undefined })),
      ...(lease ? leaseNeeds(lease) : []),
      ...(webhooks && !webhooks.files ? this.#certificateNeeds(webhooks) : []),
    ];
  }

  #certificateNeeds(settings: ServerSettings): Need[] {
    const verbs = ['get', 'list', 'watch', 'patch'];
    const { name, namespace } = secretOf(settings);
    return [
      { resource: Secret, name, verbs: [...verbs, 'create'], namespaces: () => [namespace] },
      ...targetsOf(settings.name, this.hooks, this.conversions).map((target) => ({
        ...target,
        verbs,
        namespaces: () => undefined,
      })),
    ];
  }
}
