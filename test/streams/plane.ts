import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { connect, Pod } from 'kinform';
import { startControlPlane } from 'kinform/testing';
import { afterAll, expect, onTestFinished } from 'vitest';
import { parse, stringify } from 'yaml';
import { startProxy } from '../config/proxies.ts';
import { podDraft, uniqueName } from '../support/plane.ts';
import { Spawned } from '../support/process.ts';

/** A control plane for one test file, on which each pod has handlers of its own. */
export async function streamsPlane() {
  const handlers = new Map();
  const dispatch = (name) => (request) => handlers.get(request.pod.metadata.name)[name](request);
  const kubelet = Object.fromEntries(['logs', 'exec', 'attach', 'portForward'].map((name) => [name, dispatch(name)]));
  const plane = await startControlPlane({ kubelet: { nodes: 1, ...kubelet } });
  afterAll(() => plane.stop());
  const kube = await plane.connect();

  async function runningPod(own, spec = {}, name = uniqueName('pod')) {
    handlers.set(name, own);
    const draft = podDraft('default', name, { nodeName: 'node-1' });
    const containers = [{ ...draft.spec.containers[0], stdin: true }];
    await kube.create(Pod, { ...draft, spec: { ...draft.spec, containers, ...spec } });
    await expect.poll(async () => (await kube.get(Pod, `default/${name}`)).status.phase).toBe('Running');
    return { namespace: 'default', name };
  }

  const kubectl = (...args) =>
    new Spawned(plane.binaries.kubectl, args, {
      kubeconfig: plane.kubeconfig,
      // kubectl 1.29 uses SPDY without this.
      env: { HOME: plane.dir, KUBECTL_REMOTE_COMMAND_WEBSOCKETS: 'true' },
    });

  const userWith = (resource, verbs) =>
    plane.addUser(uniqueName('user'), {
      namespace: 'default',
      rules: [{ apiGroups: [''], resources: [resource], verbs }],
    });

  /** A client whose connections go through an HTTP CONNECT proxy, which can cut them. */
  async function tunnelled(user = undefined) {
    const proxy = await startProxy('http', undefined, plane.url);
    const config = parse(readFileSync(plane.kubeconfig, 'utf8'));
    config.clusters[0].cluster['proxy-url'] = proxy.url();
    if (user) config.users[0].user = user;
    const kubeconfig = join(plane.dir, uniqueName('kubeconfig'));
    writeFileSync(kubeconfig, stringify(config));
    const client = await connect({ kubeconfig });
    onTestFinished(() => client.close());
    return { client, proxy };
  }

  return { plane, kube, runningPod, kubectl, userWith, tunnelled };
}

export const aborted = (signal) =>
  new Promise((resolve) => (signal.aborted ? resolve() : signal.addEventListener('abort', resolve)));

export const rejection = (promise) =>
  promise.then(
    () => expect.unreachable('it should have rejected'),
    (error) => error,
  );

/** Resolves with `read()` once it has stopped rising. */
export async function plateau(read) {
  const seen = [];
  await expect.poll(() => seen.push(read()) > 8 && seen.at(-1) > 0 && seen.at(-1) === seen.at(-8)).toBe(true);
  return seen.at(-1);
}
