// Mistakes in a declaration that the server accepts, and that would otherwise show only as a controller that does nothing.
import { Event, Namespace } from '../api/builtins.ts';
import { qualifiedName, type Resource } from '../api/resource.ts';
import type { Kube } from '../client/client.ts';
import { resourcesIn } from '../client/discovery.ts';
import { ForbiddenError, NotFoundError } from '../client/errors.ts';
import type { Cache } from '../controller/caches.ts';

export interface CheckOptions {
  readonly signal: AbortSignal;
  /** Whether a dry run may stand in for a read that the user is not allowed. */
  readonly mayProbe: boolean;
}

/** Logs one warning for each. It never rejects: what cannot be checked is passed over. */
export async function warnOfMistakes(kube: Kube, caches: readonly Cache[], options: CheckOptions): Promise<void> {
  await Promise.all([checkKinds(kube, caches, options), checkNamespaces(kube, caches, options)]);
}

async function checkKinds(kube: Kube, caches: readonly Cache[], { signal }: CheckOptions): Promise<void> {
  const idOf = ({ apiVersion, plural, kind, namespaced }: Resource): string =>
    [apiVersion, plural, kind, namespaced].join();
  const declared = [...new Map(caches.map(({ resource }) => [idOf(resource), resource])).values()];
  for (const apiVersion of new Set(declared.map((resource) => resource.apiVersion))) {
    const resources = declared.filter((resource) => resource.apiVersion === apiVersion);
    const served = await resourcesIn((path) => kube.request({ path, signal }), resources[0] as Resource).catch(
      () => [],
    );
    for (const resource of resources) {
      const actual = served.find(({ plural }) => plural === resource.plural);
      if (!actual || idOf(actual) === idOf(resource)) continue;
      const field = actual.kind === resource.kind ? 'namespaced' : 'kind';
      const [ours, theirs] = [resource[field], actual[field]].map((value) => JSON.stringify(value));
      const name = qualifiedName(resource);
      kube.logger.warn(
        { resource: name },
        `the descriptor of ${name} has ${field}: ${ours}, but the server says ${theirs}`,
      );
    }
  }
}

/** The server lists and watches a namespace that does not exist as if it were empty. */
async function checkNamespaces(
  kube: Kube,
  caches: readonly Cache[],
  { signal, mayProbe }: CheckOptions,
): Promise<void> {
  const isEmpty = (namespace: string): boolean =>
    caches.every((cache) => !cache.namespaces || !cache.sourceOf(namespace)?.store.table.size);
  const ways: ((namespace: string) => Promise<unknown>)[] = [(name) => kube.get(Namespace, name, { signal })];
  if (mayProbe) {
    // The server refuses a create in a missing namespace before it looks at the object.
    ways.push((namespace) => {
      const event = { metadata: { namespace, name: 'namespace-check' }, involvedObject: { namespace } };
      return kube.create(Event, event, { signal, dryRun: true });
    });
  }
  for (const namespace of [...new Set(caches.flatMap(({ namespaces }) => namespaces ?? []))].filter(isEmpty)) {
    while (ways[0] && !signal.aborted) {
      const error = await ways[0](namespace).catch((thrown) => thrown);
      if (error instanceof NotFoundError && error.status.details?.kind === 'namespaces') {
        kube.logger.warn({ namespace }, `the namespace ${JSON.stringify(namespace)} is watched, but does not exist`);
      }
      if (!(error instanceof ForbiddenError)) break;
      ways.shift();
    }
  }
}
