import { once } from 'node:events';
import { ConfigMap, LeaderElector, Manager, offlineClient } from 'kinform';
import { startControlPlane } from 'kinform/testing';
import { afterAll, inject, vi } from 'vitest';
import { parseAllDocuments } from 'yaml';
import { uniqueName } from '../support/plane.ts';

/** A control plane for one file, since a fence's policy sees every write in the cluster. */
export async function fencePlane() {
  const plane = await startControlPlane({ binaries: inject('plane').binaries });
  afterAll(() => plane.stop());
  const admin = await plane.connect({ rateLimit: { qps: 1000, burst: 1000 } });
  const hasPolicies = Number((await admin.request({ path: '/version' })).minor) >= 30;

  /** An operator's manifests in a namespace of its own, as `edit` leaves them, and its service account. */
  const deploy = async ({
    edit = (manifests) => manifests,
    declare = writesConfigMaps,
    name = 'lock',
    fence = true,
    namespace = uniqueName(),
  } = {}) => {
    const manager = new Manager(offlineClient(), { namespaces: [namespace], leaderElection: { name, fence } });
    declare(manager);
    const manifests = await manager.manifests({ name: uniqueName('op'), namespace, image: 'example.invalid/op:1' });
    return { namespace, manifests, lease: { namespace, name }, user: await plane.deploy(edit(manifests)) };
  };
  const applyYaml = async (text) => {
    for (const document of parseAllDocuments(text)) {
      const object = document.toJS();
      await admin.apply(await admin.resolve(object.kind), object, { force: true });
    }
  };
  return { plane, admin, hasPolicies, deploy, applyYaml };
}

function writesConfigMaps(manager) {
  manager.needs(ConfigMap, ['get', 'create', 'update', 'patch', 'delete', 'deletecollection']);
}

/** A fenced candidate that leads until it is stopped. Its Lease outlasts any test. */
export function candidate(kube, lease, options = {}) {
  const settings = { ...lease, fence: true, leaseDurationMs: 120_000, retryPeriodMs: 100, ...options };
  const elector = new LeaderElector(kube, settings);
  const controller = new AbortController();
  const terms = [];
  const running = elector.run((term) => terms.push(term) && once(term.signal, 'abort'), controller);
  running.catch(() => {});
  return {
    ...{ elector, terms, running },
    /** Resolves with the leadership of the term with this index, once it has begun. */
    term: async (index = 0) => {
      await Promise.race([running, until(() => terms.length > index)]);
      return terms[index];
    },
    stop: () => {
      controller.abort();
      return running;
    },
  };
}

export const until = (condition) => vi.waitUntil(condition, { timeout: 45_000, interval: 10 });

export const TERM_HEADER = 'impersonate-extra-kinform.dev%2fterm';
