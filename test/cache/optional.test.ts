import { ForbiddenError, InformerFactory, NotFoundError, UsageError } from 'kinform';
import { type TestContext, test } from 'vitest';
import { optionalKind } from '../support/optional-kind.ts';
import { freshNamespace, uniqueName } from '../support/plane.ts';
import { isWatch, names, record, scene } from './scene.ts';

/** An optional informer of a kind that is not installed yet. `served` has each change, with the cache's size then. */
async function optionalScene(t: TestContext) {
  const lines: string[] = [];
  const at = (level: string) => (_: object, message: string) => void lines.push(`${level}: ${message}`);
  const logger = { debug() {}, info: at('info'), warn: at('warn'), error: at('error') };
  const setup = await scene(t, { client: { logger } });
  const kind = optionalKind(setup.plane, setup.admin);
  const things = setup.factory.informer(kind.Thing, { optional: true });
  const served: [boolean | undefined, number][] = [];
  things.onFreshness((now) => now.served !== (served.at(-1)?.[0] ?? true) && served.push([now.served, things.size]));
  return {
    ...{ ...setup, ...kind, ...record(things), things, served, lines },
    make: (name: string, namespace = setup.namespace) =>
      setup.admin.create(kind.Thing, { metadata: { namespace, name } }),
    becomes: (state: string, served: boolean) => t.expect.poll(() => things.freshness).toMatchObject({ state, served }),
  };
}

test.concurrent('a missing kind is synced and empty, and is followed as it comes, goes and comes again', async (t) => {
  const s = await optionalScene(t);
  const initial: boolean[] = [];
  s.things.subscribe({ onAdd: (_, info) => initial.push(info.initial) });
  await s.factory.start();
  t.expect(s.things.freshness).toMatchObject({ state: 'synced', served: false });
  t.expect(s.things.resourceVersion()).toBeUndefined();
  await s.things.relist();
  t.expect(await s.things.waitFor(`${s.namespace}/first`, (thing) => !thing)).toBeUndefined();

  for (const name of ['first', 'second']) {
    await s.install();
    await s.make(name);
    await s.things.waitFor(`${s.namespace}/${name}`, Boolean);
    await s.becomes('synced', true);
    if (name === 'second') break;
    await s.uninstall();
    await s.becomes('synced', false);
  }
  t.expect(s.log).toEqual(['add first', 'delete first', 'add second']);
  t.expect(s.served.map(([served]) => served)).toEqual([false, true, false, true]);
  t.expect([initial, s.misfits, s.errors]).toEqual([[false, false], [], []]);
});

test.concurrent('all namespaces share one poll, which logs nothing and gets no error from the server', async (t) => {
  const s = await optionalScene(t);
  await s.factory.start();
  await s.factory.setNamespaces(['a', 'b', 'c', 'd', 'e', 'f']);
  const before = s.proxy.requests.length;
  await t.expect.poll(() => s.proxy.requests[before]?.status).toBe(200);
  t.expect(s.proxy.requests.slice(before).filter(({ path }) => path !== '/apis')).toEqual([]);
  t.expect(s.lines).toEqual(['info: an optional resource is not served']);
  t.expect(s.served).toEqual([[false, 0]]);
  t.expect(s.things.freshness).toMatchObject({ state: 'synced', reconnects: 0, relists: 0 });
  // With a poll each, one failure would break only one of them.
  s.proxy.inject({ match: ({ path }) => path === '/apis', times: 1, respond: { status: 503 } });
  await t.expect.poll(() => s.things.freshness.reconnects).toBe(6);
});

test.concurrent('a version that is no longer served empties an optional informer, and not a required one', async (t) => {
  const s = await optionalScene(t);
  await s.install();
  await s.make('first');
  const required = s.factory.informer(s.Thing);
  const servedAtDeletion: unknown[] = [];
  s.things.subscribe({ onDelete: () => servedAtDeletion.push(s.things.freshness.served) });
  await s.factory.start();

  await s.serve(false);
  await s.becomes('synced', false);
  await t.expect.poll(() => required.freshness.reason).toMatch(/no longer served/);
  t.expect([s.things.size, servedAtDeletion, required.size]).toEqual([0, [false], 1]);
  t.expect(required.freshness).not.toHaveProperty('served');
  await s.serve(true);
  await s.becomes('synced', true);
  t.expect(s.served.at(-1)).toEqual([true, 1]);
  t.expect(s.log).toEqual(['add first', 'delete first', 'add first']);
});

test.concurrent('a CRD that is replaced during an outage is read afresh', async (t) => {
  const s = await optionalScene(t);
  await s.install();
  await s.make('first');
  await s.factory.start();
  const outage = s.proxy.inject({ respond: { status: 503 } });
  s.proxy.reset();
  await s.becomes('stale', true);
  await s.uninstall();
  await t.expect.poll(() => s.admin.list(s.Thing).catch((error) => error)).toBeInstanceOf(NotFoundError);
  await s.install();
  await s.make('second');
  outage.remove();
  await s.converged(s.things);
  t.expect([s.log, s.served]).toEqual([['add first', 'delete first', 'add second'], []]);
});

test.concurrent.for([
  ['a 503', { respond: { status: 503 } }],
  ["a proxy's 404 for every path", { respond: { status: 404 } }],
  ["a proxy's 404 for the kind", { match: '/things', respond: { status: 404 } }],
] as const)('%s is not absence', async ([, fault], t) => {
  const s = await optionalScene(t);
  await s.install();
  await s.make('first');
  await s.factory.start();
  const outage = s.proxy.inject(fault);
  void s.things.relist().catch(() => {});
  await t.expect.poll(() => s.things.freshness.error).toMatchObject({ code: fault.respond.status });
  t.expect([s.things.freshness.state, s.things.size]).toEqual(['stale', 1]);
  outage.remove();
  await s.becomes('synced', true);
  t.expect([s.log, s.served]).toEqual([['add first'], []]);
});

test.concurrent('a missing kind is stale while the server cannot say that it still is missing', async (t) => {
  const s = await optionalScene(t);
  await s.factory.start();
  const outage = s.proxy.inject({ respond: { status: 503 } });
  await s.becomes('stale', false);
  outage.remove();
  await s.becomes('synced', false);
});

test.concurrent('a kind is served only once every namespace has been read', async (t) => {
  const s = await optionalScene(t);
  const other = await freshNamespace(s.admin);
  await s.factory.setNamespaces([s.namespace, other]);
  await s.factory.start();
  const outage = s.proxy.inject({ match: `/${other}/things`, respond: { status: 503 } });
  await s.install();
  await Promise.all([s.make('here'), s.make('there', other)]);
  await t.expect.poll(() => names(s.things.list())).toEqual(['here']);
  await t.expect.poll(() => s.proxy.requests.some(isWatch)).toBe(true);
  t.expect(s.things.freshness.served).toBe(false);
  outage.remove();
  await s.becomes('synced', true);
  t.expect(s.served.at(-1)).toEqual([true, 2]);
});

test.concurrent('a start still fails without the rights, with the wrong scope, and for a required kind', async (t) => {
  const s = await optionalScene(t);
  const kube = await (await s.plane.addUser(uniqueName())).connect();
  t.onTestFinished(() => kube.close());
  const forbidden = new InformerFactory(kube);
  forbidden.informer(s.Thing, { optional: true });
  await t.expect(forbidden.start()).rejects.toThrow(ForbiddenError);

  const required = new InformerFactory(s.admin);
  required.informer(s.Thing);
  const error = await required.start().catch((thrown) => thrown);
  t.expect(error).toBeInstanceOf(NotFoundError);
  for (const text of [error.message, error.stack]) t.expect(text).toContain('{ optional: true }');
  t.expect(() => required.informer(s.Thing, { optional: 'no' as never })).toThrow(UsageError);
  await Promise.all([forbidden.stop(), required.stop()]);

  await s.install('Cluster');
  await t.expect(s.factory.start()).rejects.toThrow(/with this version, plural and scope$/);
});
