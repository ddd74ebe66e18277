import type { Kube } from 'kinform';
import { type ControlPlane, type FaultProxy, startControlPlane } from 'kinform/testing';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { freshNamespace } from '../support/plane.ts';
import { kinformCli, type Spawned, spawnTs } from '../support/process.ts';
import { addPods, holders, isPatch } from './support.ts';

let plane: ControlPlane;
let proxy: FaultProxy;
let admin: Kube;
let workers: Spawned[];

beforeAll(async () => {
  plane = await startControlPlane();
  [admin, proxy] = await Promise.all([plane.connect(), plane.proxy()]);
  workers = Array.from({ length: 8 }, () => spawnTs('test/claim/worker.ts', [], { kubeconfig: proxy.kubeconfig }));
});
afterAll(() => plane?.stop());

function tellAll(stepOf) {
  return Promise.all(
    workers.map(async (worker, at) => {
      const count = worker.lines.length;
      worker.child.stdin.write(`${JSON.stringify(stepOf(at))}\n`);
      await worker.waitFor(new RegExp(`^(.*\\n){${count + 1}}`));
      return JSON.parse(worker.lines[count]);
    }),
  );
}

/** 8 processes make 50 attempts each, all at once, on 200 pods. Resolves with the writes a claim. */
async function race(ownerOf, trouble = async () => {}) {
  const namespace = await freshNamespace(admin);
  await addPods(admin, namespace, 200);
  await tellAll(() => ({ namespace }));
  proxy.requests.length = 0;
  const ownersOf = (worker) => Array.from({ length: 50 }, (_, at) => ownerOf(worker, at));
  const [, results] = await Promise.all([trouble(), tellAll((worker) => ({ owners: ownersOf(worker) }))]);
  const wins = results.flat();
  expect([wins.length, new Set(wins.map(([pod]) => pod)).size]).toEqual([200, 200]);
  expect(await holders(admin, namespace)).toEqual(Object.fromEntries(wins));
  return proxy.requests.filter(isPatch).length / 200;
}

test('8 processes making 400 attempts on 200 pods get 200 distinct winners, at under 2 writes a claim', async () => {
  const writes = await race((worker, at) => `w${worker}-${at}`);
  console.info(`writes a claim: ${writes}`);
  expect(writes).toBeLessThanOrEqual(2);
});

test('so they do when all use one owner and a third of the responses are dropped', async () => {
  let count = 0;
  const fault = proxy.inject({ match: ({ watch }) => !watch && ++count % 3 === 0, dropResponse: true });
  await race(() => 'same').finally(fault.remove);
  expect(fault.hits).toBeGreaterThan(60);
});

test('so they do when the API server is killed midway, and `kinform wait` outlasts that', async () => {
  const args = ['wait', 'namespace/awaited', '--for', 'create'];
  const early = kinformCli(args, { kubeconfig: plane.kubeconfig });
  await early.waitFor('does not exist yet');
  let late: Spawned;
  await race(
    (worker, at) => `w${worker}-${at}`,
    async () => {
      // From the 80th write on no answer gets through, so the kill is sure to find claims in doubt.
      const fault = proxy.inject({ match: () => proxy.requests.filter(isPatch).length >= 80, dropResponse: true });
      await expect
        .poll(() => proxy.requests.filter((request) => isPatch(request) && request.status).length)
        .toBeGreaterThanOrEqual(80);
      await plane.killApiServer();
      fault.remove();
      late = kinformCli(args, { kubeconfig: plane.kubeconfig });
      await late.waitFor('still trying');
      await plane.startApiServer();
    },
  );
  await admin.request({ path: '/api/v1/namespaces', body: { metadata: { name: 'awaited' } } });
  for (const command of [early, late]) {
    expect(await command.exited).toMatchObject({ code: 0, stdout: 'namespace/awaited created\n' });
  }
});

test('8 processes that race on 12 keys in two namespaces end with one object a key, though responses are lost', async () => {
  const namespace = await Promise.all([freshNamespace(admin), freshNamespace(admin)]);
  await Promise.all(namespace.map((name, at) => addPods(admin, name, 60, `pod${at}`)));
  await tellAll(() => ({ namespace }));
  const keys = Array.from({ length: 12 }, (_, at) => `key-${at}`);
  let count = 0;
  const fault = proxy.inject({ match: ({ watch }) => !watch && ++count % 7 === 0, dropResponse: true });
  // Each starts on another key, so that their free lists differ and they pick different objects for one key.
  const keysOf = (worker) => [...keys.slice(worker), ...keys.slice(0, worker)];
  const results = await tellAll((at) => ({ owners: keysOf(at), keys: keysOf(at) })).finally(fault.remove);
  const stored = Object.assign({}, ...(await Promise.all(namespace.map((name) => holders(admin, name)))));
  expect(Object.values(stored).sort()).toEqual(keys.toSorted());
  for (const wins of results) expect(Object.fromEntries(wins)).toEqual(stored);
  expect(fault.hits).toBeGreaterThan(20);
});

test('each process then ends by itself', async () => {
  for (const worker of workers) worker.child.stdin.end();
  for (const worker of workers) expect(await worker.exited).toMatchObject({ code: 0, stderr: '' });
});
