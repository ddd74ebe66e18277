import { ConfigMap, keyOf, Lease, Manager, resource } from 'kinform';
import { expect, onTestFinished } from 'vitest';
import { freshNamespace, lastingPlane, uniqueName } from '../support/plane.ts';

export const plane = await lastingPlane();
export const admin = await plane.connect();

const ANYTHING = { type: 'object', 'x-kubernetes-preserve-unknown-fields': true };

/** Installs a kind that no other test file uses. */
export async function customKind({ status = ANYTHING, subresources = { status: {} }, namespaced = true } = {}) {
  const group = `${uniqueName()}.example.com`;
  const schema = { openAPIV3Schema: { type: 'object', properties: { spec: ANYTHING, status } } };
  const names = { kind: 'Widget', plural: 'widgets' };
  const versions = [{ name: 'v1', served: true, storage: true, subresources, schema }];
  const scope = namespaced ? 'Namespaced' : 'Cluster';
  await plane.installCrd({ metadata: { name: `widgets.${group}` }, spec: { group, scope, names, versions } });
  return resource({ ...names, group, version: 'v1', namespaced });
}

/** A logger that keeps its lines. */
export function recordingLogger() {
  const lines = [];
  const at = (level) => (fields, message) => void lines.push({ level, message, ...fields });
  return { lines, debug: at('debug'), info: at('info'), warn: at('warn'), error: at('error') };
}

/** A manager over a namespace of its own, behind a proxy. It is stopped after the test. */
export async function setUp({ clock, user, namespace: given, client, ...options } = {}) {
  const namespace = given ?? (await freshNamespace(admin));
  const proxy = await plane.proxy({ user });
  const logger = recordingLogger();
  const kube = await proxy.connect({ clock, logger, ...client });
  const errors = [];
  const onError = (error) => errors.push(error);
  const manager = new Manager(kube, { namespaces: [namespace], preflight: false, onError, ...options });
  const controller = new AbortController();
  const run = () => {
    const running = manager.run({ signal: controller.signal, handleSignals: false });
    onTestFinished(async () => {
      controller.abort();
      await running.catch(() => {});
      await proxy.stop();
    });
    return running;
  };
  return {
    ...{ namespace, proxy, kube, errors, manager, run },
    logged: (level) => logger.lines.filter((line) => line.level === level),
    /** Call it before the start. The watches of this resource are then accepted, and bring nothing. */
    silenceWatches: (plural) => proxy.inject({ match: isWatchOf(plural), lagMs: 3_600_000 }),
    /** Resolves once the manager is ready, with a function that stops it. */
    start: async () => {
      const running = run();
      await Promise.race([running, expect.poll(() => manager.ready).toBe(true)]);
      return () => {
        controller.abort();
        return running;
      };
    },
    make: (kind, name, { metadata, ...rest } = {}) =>
      admin.create(kind, {
        metadata: { namespace: kind.namespaced ? namespace : undefined, name, ...metadata },
        ...rest,
      }),
    read: (kind, name) => admin.get(kind, { namespace, name }),
    change: (kind, name, patch, how) => admin.patch(kind, { namespace, name }, patch, how),
    remove: (kind, name, how) => admin.delete(kind, { namespace, name }, how),
    all: async (kind = ConfigMap) => (await admin.list(kind, { namespace })).items,
    writes: (part = '') => proxy.requests.filter(({ method, path }) => method !== 'GET' && path.includes(part)),
  };
}

/** The test servers refuse streaming lists, so a first sync does not depend on these requests. */
export function isWatchOf(plural) {
  return ({ watch, path, query }) => watch && path.endsWith(`/${plural}`) && !query.sendInitialEvents;
}

/** A manager of the namespace with a Lease that outlasts any test. */
export async function elected(options = {}) {
  const namespace = options.namespace ?? (await freshNamespace(admin));
  const timings = { leaseDurationMs: 60_000, retryPeriodMs: 50 };
  const leaderElection = { namespace, name: 'lock', ...timings, ...options.leaderElection };
  const setup = await setUp({ ...options, namespace, leaderElection });
  return { ...setup, lease: async () => (await setup.read(Lease, 'lock')).spec };
}

/** A user who may do these things in each namespace, and read the test's own kind there. */
export async function userWho(namespaces, kind, rules) {
  const user = await plane.addUser(uniqueName());
  const own = { apiGroups: [kind.group], resources: [kind.plural], verbs: ['get', 'list', 'watch', 'patch'] };
  for (const namespace of namespaces) await user.grant([own, ...rules], { namespace });
  return user;
}

/** Has a controller run `act` in a reconcile of a key, each time that the returned function is called. */
export function onDemand(controller) {
  const jobs = new Map();
  controller.reconcile((object, ctx) => {
    const job = jobs.get(ctx.key);
    jobs.delete(ctx.key);
    return job?.(ctx, object);
  });
  return (ref, act) =>
    new Promise((resolve, reject) => {
      jobs.set(keyOf(ref), (ctx, object) => (async () => act(ctx, object))().then(resolve, reject));
      controller.trigger(ref);
    });
}

/** A promise that the test resolves. */
export function gate() {
  let open = () => {};
  const opened = new Promise((resolve) => (open = resolve));
  return Object.assign(opened, { open });
}

const labels = { app: 'x' };

/** The spec of a Deployment or a StatefulSet with one container and no pods. */
export const workload = (container, more) => ({
  replicas: 0,
  selector: { matchLabels: labels },
  template: { metadata: { labels }, spec: { containers: [{ name: 'app', image: 'a', ...container }] } },
  ...more,
});
