import { once } from 'node:events';
import { createServer, Server } from 'node:net';
import { ConfigMap, Lease, Manager, Secret, TerminalError, UsageError } from 'kinform';
import { FakeClock } from 'kinform/testing';
import { expect, onTestFinished, test, vi } from 'vitest';
import { admin, customKind, elected, gate, setUp } from './harness.ts';

const Widget = await customKind();
const SLOW = { backoff: { baseMs: 600_000, maxMs: 600_000 } };

async function page(manager, path) {
  const response = await fetch(`http://127.0.0.1:${manager.ports.debug}${path}`);
  const text = await response.text();
  return { status: response.status, type: response.headers.get('content-type'), text, json: JSON.parse(text) };
}

const keyPage = (manager, key, controller = 'widget') =>
  page(manager, `/key?${new URLSearchParams({ controller, key })}`);

test('inspect follows a key through a failure, its retry and a requeue', async () => {
  const clock = new FakeClock(Date.UTC(2025, 0, 1));
  const { manager, namespace, make, start } = await setUp({ clock });
  const controller = manager
    .controller(Widget, SLOW)
    .tracks(Secret)
    .reconcile(async (_, ctx) => {
      ctx.get(Secret, 'login');
      if (ctx.failures > 0) return { requeueAfterMs: 60_000 };
      await ctx.create(ConfigMap, { metadata: { name: 'child' } });
      throw new RangeError('too far');
    });
  const widget = await make(Widget, 'w');
  const key = `${namespace}/w`;
  await start();
  await expect.poll(() => controller.inspect(widget).failures).toBe(1);
  const failed = {
    startedAt: '2025-01-01T00:00:00.000Z',
    durationMs: 0,
    reasons: [{ type: 'initial', kind: 'Widget', key }],
    outcome: 'error',
    error: { name: 'RangeError', message: 'too far' },
    writes: [`create ConfigMap ${namespace}/child: done`],
  };
  expect(controller.inspect(key)).toStrictEqual({
    controller: 'widget',
    key,
    state: 'delayed',
    nextRunAt: '2025-01-01T00:10:00.000Z',
    reasons: [{ type: 'retry' }],
    failures: 1,
    object: 'cached',
    resourceVersion: widget.metadata.resourceVersion,
    cache: 'synced',
    tracks: [{ type: 'get', kind: 'Secret', namespace, name: 'login' }],
    runs: [failed],
  });
  controller.inspect(key).runs[0].reasons.pop();

  await clock.advance(600_000);
  await expect.poll(() => controller.inspect(key).failures).toBe(0);
  expect(controller.inspect(key)).toMatchObject({
    state: 'delayed',
    nextRunAt: '2025-01-01T00:11:00.000Z',
    reasons: [{ type: 'requeue' }],
    runs: [{ reasons: [{ type: 'retry' }], outcome: 'success', requeueAfterMs: 60_000 }, failed],
  });

  await make(Secret, 'login');
  await expect
    .poll(() => controller.inspect(key).runs[0].reasons)
    .toEqual([{ type: 'created', kind: 'Secret', key: `${namespace}/login` }]);
});

test('inspect and the index tell running, queued and idle keys apart', async () => {
  const { manager, namespace, make, start } = await setUp({ debug: { port: 0 } });
  const release = gate();
  onTestFinished(release.open);
  const controller = manager.controller(Widget).reconcile(async (_, ctx) => {
    await ctx.setStatus({ seen: true });
    await release;
  });
  const key = `${namespace}/slow`;
  await make(Widget, 'slow');
  await start();
  await expect
    .poll(() => controller.inspect(key))
    .toMatchObject({
      state: 'running',
      reasons: [{ type: 'updated', own: true }],
      runs: [{ outcome: 'running', writes: [`patch Widget ${key} status: done`] }],
    });
  const others = Array.from({ length: 60 }, (_, n) => `${namespace}/other-${n}`);
  for (const other of others) controller.trigger(other);
  expect(controller.inspect(others[0])).toMatchObject({ state: 'queued', reasons: [{ type: 'triggered' }], runs: [] });
  expect(controller.inspect(`${namespace}/unknown`)).toMatchObject({ state: 'idle', reasons: [], runs: [] });
  const none = { count: 0, keys: [] };
  expect((await page(manager, '/')).json).toMatchObject({
    leader: true,
    controllers: [
      {
        name: 'widget',
        running: { count: 1, keys: [key] },
        queued: { count: 60, keys: others.slice(0, 50) },
        ...{ held: none, delayed: none, failing: none },
      },
    ],
  });
  release.open();
  await expect.poll(() => controller.inspect(key)).toMatchObject({ state: 'idle', reasons: [], runs: { length: 2 } });
});

test("inspect says why an object is not the controller's", async () => {
  const { manager, namespace, make, start } = await setUp();
  const filter = ({ spec }) => spec.wanted;
  const controller = manager.controller(Widget, { labelSelector: '!skip', filter }).reconcile(() => {});
  await make(Widget, 'cached', { spec: { wanted: true } });
  await make(Widget, 'filtered', { spec: { wanted: false } });
  await make(Widget, 'failing');
  await make(Widget, 'skipped', { metadata: { labels: { skip: '' } }, spec: { wanted: true } });
  expect(controller.inspect(`${namespace}/cached`)).toMatchObject({ state: 'standby', cache: 'syncing' });
  await start();
  const keys = ['cached', 'filtered', 'failing', 'skipped'].map((name) => `${namespace}/${name}`);
  const standings = [...keys, 'elsewhere/cached'].map((key) => controller.inspect(key).object);
  expect(standings).toEqual(['cached', 'filtered', 'filterFailed', 'absent', 'unwatched']);
  expect(() => controller.inspect('cached')).toThrow(UsageError);
});

test('a standby says so, and still knows its cache', async () => {
  const { manager, make, start } = await elected({ debug: { port: 0 } });
  await make(Lease, 'lock', { spec: { holderIdentity: 'another', leaseDurationSeconds: 3600 } });
  const controller = manager.controller(Widget).reconcile(() => {});
  const widget = await make(Widget, 'w');
  await start();
  expect(controller.inspect(widget)).toMatchObject({ state: 'standby', object: 'cached', runs: [] });
  expect((await page(manager, '/')).json).toMatchObject({ leader: false, controllers: [{ queued: { count: 0 } }] });
});

test('a held key names the cache that it waits for, and only inspect gives the words of its failure', async () => {
  const { manager, namespace, proxy, make, start } = await setUp({ debug: { port: 0 } });
  const controller = manager
    .controller(Widget)
    .reads(ConfigMap)
    .reconcile(async (_, ctx) => {
      if (!ctx.get(ConfigMap, 'child')) await ctx.create(ConfigMap, { metadata: { name: 'child' } });
    });
  await start();
  proxy.inject({ match: ({ method }) => method === 'POST', dropResponse: true, times: 1 });
  const body = { kind: 'Status', code: 500, message: 'cannot convert "hunter2"' };
  const lookups = proxy.inject({ match: 'fieldSelector', respond: { status: 500, body } });
  const key = `${namespace}/w`;
  await make(Widget, 'w');
  await expect.poll(() => controller.inspect(key).state).toBe('held');
  const waitingFor = `the cache of configmaps has not shown the write to ${namespace}/child`;
  expect(controller.inspect(key).waitingFor).toMatch(new RegExp(`^${waitingFor}.*hunter2`));
  expect((await keyPage(manager, key)).json.waitingFor).toBe(waitingFor);
  expect((await page(manager, '/')).json.controllers[0].held.keys).toEqual([key]);
  lookups.remove();
  await expect.poll(() => controller.inspect(key)).toMatchObject({ state: 'idle', failures: 0 });
  expect(controller.inspect(key)).not.toHaveProperty('waitingFor');
});

test('a failure outlasts the history, and goes with its object', async () => {
  const { manager, namespace, make, remove, start } = await setUp({ debug: { port: 0 } });
  const fail = () => Promise.reject(new TerminalError('no'));
  const controller = manager.controller(Widget).reconcile(fail).onGone(fail);
  const failing = async () => (await page(manager, '/')).json.controllers[0].failing.keys;
  const widget = await make(Widget, 'w');
  await start();
  await expect.poll(failing).toEqual([`${namespace}/w`]);
  for (let n = 0; n <= 1000; n++) controller.trigger(`${namespace}/gone-${n}`);
  await expect.poll(() => controller.inspect(`${namespace}/gone-1000`).runs[0]?.outcome).toBe('terminal');
  expect(controller.inspect(`${namespace}/gone-0`).runs).toEqual([]);
  expect(controller.inspect(widget)).toMatchObject({ state: 'idle', runs: [{ error: { name: 'TerminalError' } }] });
  expect(await failing()).toEqual([`${namespace}/w`]);
  await remove(Widget, 'w');
  await expect.poll(failing).toEqual([]);
});

test("the page shows what inspect does, but never a Secret's value", async () => {
  const { manager, namespace, make, start } = await setUp({ debug: { port: 0 } });
  const value = 'hunter2!';
  const mistakes = {
    invalid: (text, ctx) => ctx.apply(ConfigMap, { metadata: { name: 'child', labels: { password: text } } }),
    parse: (text) => JSON.parse(text),
    own: (text) => Promise.reject(new TerminalError(`bad password ${text}`)),
    text: (text) => Promise.reject(text),
    index: (text) => void maps.byIndex('password', text),
  };
  const maps = manager.cache.informer(ConfigMap).addIndex('password', ({ data }) => data?.password);
  const controller = manager
    .controller(Secret, SLOW)
    .tracks(maps)
    .reconcile(({ metadata, data }, ctx) => mistakes[metadata.name](atob(data.password), ctx));
  for (const name of Object.keys(mistakes)) await make(Secret, name, { stringData: { password: value } });
  await start();
  const shown = {};
  for (const name of Object.keys(mistakes)) {
    const key = `${namespace}/${name}`;
    await expect.poll(() => controller.inspect(key).runs[0]?.outcome).toMatch(/success|error|terminal/);
    const { text, json } = await keyPage(manager, key, 'secret');
    expect(JSON.stringify(controller.inspect(key))).toContain(value);
    for (const form of [value, btoa(value)]) expect(text).not.toContain(form);
    expect(controller.inspect(key)).toMatchObject({
      ...json,
      ...(json.nextRunAt && { nextRunAt: expect.any(String) }),
    });
    shown[name] = json.runs[0].error ?? json.tracks;
  }
  expect(shown).toEqual({
    invalid: { name: 'InvalidError', request: `patch configmaps "child" in namespace "${namespace}"`, code: 422 },
    parse: { name: 'SyntaxError' },
    own: { name: 'TerminalError' },
    text: { name: 'Error' },
    index: [{ type: 'index', kind: 'ConfigMap', index: 'password' }],
  });
  expect((await page(manager, '/')).text).not.toContain(value);
});

test('the page says what is wrong with a question, and keeps odd keys as text', async () => {
  const { manager, start } = await setUp({ debug: { port: 0 } });
  manager.controller(Widget).reconcile(() => {});
  await start();
  expect(await page(manager, '/key')).toMatchObject({ status: 400, text: expect.stringContaining('controller=NAME') });
  expect(await keyPage(manager, 'a/b', 'gadget')).toMatchObject({
    status: 404,
    text: expect.stringMatching(/: widget/),
  });
  expect(await keyPage(manager, 'b')).toMatchObject({ status: 400, text: expect.stringContaining('namespace/name') });
  const key = 'a/<b>&\u001b[2J\u009b\u202e';
  const { type, text, json } = await keyPage(manager, key);
  expect([type, json.key]).toEqual(['application/json', key]);
  expect(text).toMatch(/^[ -~\n]+$/);
});

test('the page is off by default, and otherwise has a listener of its own on loopback, which stops', async () => {
  const plain = await setUp({ probes: { host: '127.0.0.1', port: 0 } });
  await plain.start();
  expect(Object.keys(plain.manager.ports)).toEqual(['probes']);

  const { manager, start } = await setUp({ probes: { host: '127.0.0.1', port: 0 }, debug: { port: 0 } });
  const listen = vi.spyOn(Server.prototype, 'listen');
  onTestFinished(() => listen.mockRestore());
  const stop = await start();
  expect((await fetch(`http://127.0.0.1:${manager.ports.probes}/`)).status).toBe(404);
  const addresses = listen.mock.contexts.map((server) => server.address());
  expect(addresses).toContainEqual({ address: '127.0.0.1', family: 'IPv4', port: manager.ports.debug });
  await stop();
  await expect(page(manager, '/')).rejects.toThrow('fetch failed');
});

test('a bad debug option or a port in use is named', async () => {
  expect(() => new Manager(admin, { debug: true })).toThrow('debug takes an object with any of port, host');
  expect(() => new Manager(admin, { debug: {} })).toThrow('debug.port');
  expect(() => new Manager(admin, { debug: { port: 8080 }, metrics: { port: 8080 } })).toThrow('a port of its own');
  const taken = createServer().listen(0, '127.0.0.1');
  onTestFinished(() => taken.close());
  await once(taken, 'listening');
  const { run } = await setUp({ debug: { port: taken.address().port } });
  await expect(run()).rejects.toThrow(/cannot serve the debug page on port \d+.*EADDRINUSE/);
});
