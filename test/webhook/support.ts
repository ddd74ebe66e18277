import { request } from 'node:https';
import { defineResource, Manager, Secret } from 'kinform';
import { startControlPlane } from 'kinform/testing';
import { afterAll, expect, onTestFinished } from 'vitest';
import { z } from 'zod';
import { Relay } from '../../scripts/relay.ts';
import { freshNamespace, uniqueName } from '../support/plane.ts';

/** Webhooks and conversions affect the whole cluster, so each of these test files has a control plane of its own. */
export async function ownPlane(options = {}) {
  const plane = await startControlPlane(options);
  afterAll(() => plane.stop());
  return { plane, kube: await plane.connect({ rateLimit: { qps: 1000, burst: 1000 } }) };
}

export function names(group = `${uniqueName('g')}.example.com`) {
  return { group, kind: 'Widget', plural: 'widgets', namespaced: true };
}

/** Two versions of a kind that no other test has, and the conversion between them. */
export function twoVersions() {
  const shared = { ...names(), status: z.object({ note: z.string().optional() }) };
  const V1 = defineResource({
    ...shared,
    version: 'v1',
    spec: z.object({ size: z.int(), color: z.string().optional() }),
  });
  const V2 = defineResource({
    ...shared,
    version: 'v2',
    spec: z.object({ shape: z.object({ size: z.int() }), color: z.string().optional() }),
  });
  const converters = {
    up: ({ spec }) => ({ spec: spec && { shape: { size: spec.size }, color: spec.color } }),
    down: ({ spec }) => ({ spec: spec && { size: spec.shape?.size, color: spec.color } }),
  };
  return { V1, V2, converters };
}

export function recordingLogger() {
  const lines = [];
  const at = (level) => (fields, message) => lines.push({ level, message, ...fields });
  return { lines, debug: () => {}, info: at('info'), warn: at('warn'), error: at('error') };
}

/** A manager with webhooks under a fresh name, in a fresh namespace. */
export async function newManager(kube, { webhooks = {}, ...options } = {}) {
  const { name = uniqueName('op'), namespace = await freshNamespace(kube) } = webhooks;
  const logger = recordingLogger();
  const manager = new Manager(kube, {
    logger,
    ...options,
    webhooks: { host: '127.0.0.1', port: 0, shutdownDelayMs: 0, ...webhooks, name, namespace },
  });
  return { manager, name, namespace, logs: logger.lines };
}

export async function runInPlane(plane, manager) {
  const running = await plane.run(manager);
  onTestFinished(() => running.stop());
  return running;
}

/** Runs a manager as it is, with none of the test kit's help. */
export function launch(manager) {
  const stopping = new AbortController();
  const done = manager.run({ signal: stopping.signal, handleSignals: false });
  done.catch(() => {});
  const stop = () => {
    stopping.abort();
    return done;
  };
  onTestFinished(() => stop().catch(() => {}));
  const ready = () => Promise.race([done, expect.poll(() => manager.ready).toBe(true)]);
  return { done, stop, ready };
}

export async function authorityOf(kube, { name, namespace }) {
  const { data } = await kube.get(Secret, { namespace, name: `${name}-webhook-ca` });
  return Object.fromEntries(Object.entries(data ?? {}).map(([key, value]) => [key, atob(value)]));
}

/** Posts to a webhook on a new connection, and trusts only `ca`. `body` may be a function that is given the request. */
export function post({ port, ca, servername, path, method = 'POST', headers }, body) {
  return new Promise((resolve, reject) => {
    const sent = request(
      { host: '127.0.0.1', port, ca, servername, path, method, headers, agent: false },
      async (response) => {
        const certificate = response.socket.getPeerX509Certificate();
        const text = Buffer.concat(await response.toArray()).toString();
        resolve({ status: response.statusCode, headers: response.headers, text, certificate });
      },
    ).on('error', reject);
    if (typeof body === 'function') body(sent);
    else sent.end(typeof body === 'string' ? body : JSON.stringify(body));
  });
}

export function reviewOf({ group, version, plural }, object, more = {}) {
  const request = { uid: 'u', operation: 'CREATE', resource: { group, version, resource: plural }, object, ...more };
  return { apiVersion: 'admission.k8s.io/v1', kind: 'AdmissionReview', request };
}

/**
 * Applies a manager's manifests, with a relay on loopback as its Service. The API server then calls that Service by
 * name and checks the certificate against it, as it does in a cluster.
 */
export async function deployBehindRelay(plane, { manager, name, namespace }) {
  const relay = await Relay.to();
  onTestFinished(() => relay.stop());
  const manifests = await manager.manifests({ name, namespace, image: 'example.invalid/operator:1' });
  const port = Number(new URL(relay.url).port);
  const relayed = JSON.parse(JSON.stringify(manifests), (key, value) =>
    key === 'service' && value.path ? { ...value, port } : value,
  );
  relayed.find(({ kind }) => kind === 'Service').spec = { type: 'ExternalName', externalName: '127.0.0.1' };
  return { relay, manifests: relayed, account: await plane.deploy(relayed) };
}
