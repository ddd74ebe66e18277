import { existsSync } from 'node:fs';
import {
  AlreadyExistsError,
  ConfigMap,
  ConnectionError,
  GoneError,
  type Kube,
  Pod,
  StoppedError,
  UsageError,
} from 'kinform';
import { type ControlPlane, ControlPlaneError, startControlPlane } from 'kinform/testing';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { podDraft, sharedPlane } from '../support/plane.ts';
import { childrenOf, survivors } from './traces.ts';
import { widgets } from './widgets.ts';

describe('a control plane', () => {
  const { crd, Widget } = widgets();
  let plane: ControlPlane;
  let kube: Kube;
  const create = (name) => kube.create(ConfigMap, { metadata: { namespace: 'default', name } });

  beforeAll(async () => {
    const { binaries } = await sharedPlane();
    plane = await startControlPlane({ binaries, kubelet: { nodes: 1 }, watchCache: false, crds: [crd] });
    kube = await plane.connect();
  });
  afterAll(() => plane?.stop());

  test('serves the version that it names, and the CRDs that it was given', async () => {
    const { gitVersion } = await kube.request<{ gitVersion: string }>({ path: '/version' });
    expect(gitVersion).toContain(`v${plane.binaries.version}`);
    expect((await kube.list(Widget)).items).toEqual([]);
  });

  test('compact expires a continue token', async () => {
    await Promise.all(['page-1', 'page-2'].map(create));
    const page = await kube.list(ConfigMap, { limit: 1 });
    const next = () => kube.list(ConfigMap, { limit: 1, continue: page.continue });
    expect((await next()).items).toHaveLength(1);
    await plane.compact();
    await expect(next()).rejects.toThrow(GoneError);
  });

  test('keeps its objects and its address when the API server is killed and started', async () => {
    await create('kept');
    await plane.killApiServer();
    await expect(kube.get(ConfigMap, 'default/kept', { retry: false })).rejects.toThrow(ConnectionError);
    await Promise.all([plane.startApiServer(), plane.startApiServer()]);
    await expect(create('kept')).rejects.toThrow(AlreadyExistsError);
    expect(plane.crashed.aborted).toBe(false);
  });

  test('restore takes objects and versions back, and the kubelet stand-in goes on', async () => {
    const before = await create('before');
    const snapshot = await plane.snapshot();
    const later = await Promise.all(Array.from({ length: 100 }, (_, index) => create(`after-${index}`)));
    await expect(plane.restore({ path: plane.dir })).rejects.toThrow(UsageError);
    await plane.restore(snapshot);
    const { items, resourceVersion } = await kube.list(ConfigMap, { namespace: 'default' });
    expect(items).toContainEqual(before);
    expect(items.filter(({ metadata }) => metadata.name.startsWith('after'))).toEqual([]);
    expect(Number(resourceVersion)).toBeLessThan(
      Math.max(...later.map(({ metadata }) => Number(metadata.resourceVersion))),
    );
    const pod = await kube.create(Pod, podDraft('default', 'web'));
    await expect.poll(async () => (await kube.get(Pod, pod)).status?.phase).toBe('Running');
  });

  test('announces a crash, and stop leaves no process, file or client, even during a restart', async () => {
    const children = childrenOf(process.pid);
    process.kill(children.find(({ args }) => args.includes(`--data-dir=${plane.dir}`))?.pid as number, 'SIGKILL');
    await expect.poll(() => plane.crashed.reason?.message).toMatch(/^etcd was ended by SIGKILL/);
    await plane.killApiServer();
    const starting = expect(plane.startApiServer()).rejects.toThrow(StoppedError);
    await expect.poll(() => childrenOf(process.pid).some(({ args }) => args.includes('--secure-port'))).toBe(true);
    children.push(...childrenOf(process.pid));
    await Promise.all([plane.stop(), plane.stop(), starting]);
    expect(survivors(children)).toEqual([]);
    expect(existsSync(plane.dir)).toBe(false);
    await expect(kube.list(Pod)).rejects.toThrow(StoppedError);
    await expect(plane.connect()).rejects.toThrow(StoppedError);
  });
});

test("a failed start gives the program's own words, and leaves nothing", async () => {
  const { binaries } = await sharedPlane();
  const error = await startControlPlane({ binaries, apiServerArgs: ['--no-such-flag'] }).catch((error) => error);
  expect(error).toBeInstanceOf(ControlPlaneError);
  expect(error.message).toMatch(/^kube-apiserver exited with code 1:.*unknown flag: --no-such-flag/s);
  expect(childrenOf(process.pid).filter(({ args }) => args.includes('kinform-plane-'))).toEqual([]);
});

test('a start can be aborted', async () => {
  const { binaries } = await sharedPlane();
  const signal = AbortSignal.timeout(200);
  await expect(startControlPlane({ binaries, signal })).rejects.toMatchObject({ name: 'TimeoutError' });
  expect(childrenOf(process.pid).filter(({ args }) => args.includes('kinform-plane-'))).toEqual([]);
});

test.each([
  [{ kubelet: { nodes: 1e9 } }, 'from 0 to 5000'],
  [{ kubelet: { startMs: -1 } }, 'kubelet.startMs'],
  [{ apiServerArgs: '--v=2' }, 'must be a list'],
  [{ controllerManager: ['job'] }, 'it has controllers'],
  [{ controllerManager: { controllers: 'job' } }, 'must be a list'],
  [{ controllerManager: { controllers: ['job,-namespace'] } }, 'is not the name of a controller'],
  [{ controllerManager: { controllers: ['jobs'] } }, /has no controller "jobs"; .* --help" lists them/],
  [{ version: 1.3 }, 'is text such as'],
  [{ version: '../1.34' }, 'is text such as'],
  [{ controllerManager: true, binaries: {} }, 'cannot find kube-controller-manager'],
])('refuses %j', async (options, message) => {
  await expect(startControlPlane(options as object)).rejects.toThrow(message);
});
