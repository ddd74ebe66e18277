import {
  ConfigMap,
  ForbiddenError,
  InformerFactory,
  LimitError,
  Namespace,
  StoppedError,
  TimeoutError,
  UsageError,
} from 'kinform';
import { FakeClock } from 'kinform/testing';
import { describe, test } from 'vitest';
import { freshNamespace, sharedPlane, uniqueName } from '../support/plane.ts';
import { isWatch, names, record, scene } from './scene.ts';

const reader = (verbs: string[]) => [{ apiGroups: [''], resources: ['configmaps'], verbs }];

describe.concurrent('the lister', () => {
  test('reads by key, namespace, selector and index, and follows changes', async (t) => {
    const { factory, namespace, put, remove, converged } = await scene(t);
    await Promise.all([put('a', 'x,y', { app: 'web' }), put('b', 'y', { app: 'api' }), put('c')]);
    const maps = factory.informer(ConfigMap, { indexes: { part: ({ data }) => data?.value?.split(',') } });
    await factory.start();
    t.expect(maps.get(`${namespace}/a`)?.data).toEqual({ value: 'x,y' });
    t.expect(names(maps.list({ namespace, selector: 'app in (web,api)' }))).toEqual(['a', 'b']);
    t.expect(names(maps.list({ selector: { matchExpressions: [{ key: 'app', operator: 'DoesNotExist' }] } }))).toEqual([
      'c',
    ]);
    t.expect(maps.list({ namespace: 'other' })).toEqual([]);
    t.expect(names(maps.byIndex('part', 'y'))).toEqual(['a', 'b']);
    const later = maps.addIndex('app', ({ metadata }) => metadata.labels?.app);
    t.expect(names(later.byIndex('app', 'web'))).toEqual(['a']);

    await Promise.all([put('a', 'z', { app: 'api' }), remove('b')]);
    await converged(maps);
    t.expect([
      maps.byIndex('part', 'y'),
      names(later.byIndex('app', 'api')),
      names(maps.list({ selector: 'app=api' })),
    ]).toEqual([[], ['a'], ['a']]);
    t.expect(() => later.byIndex('nope' as never, '')).toThrow('the known ones are: "part", "app"');
  });

  test('holds frozen objects in the shape of a get, without managedFields unless asked', async (t) => {
    const { factory, put } = await scene(t);
    const stored = await put('a', 'x', { app: 'web' });
    const plain = factory.informer(ConfigMap);
    const whole = factory.informer(ConfigMap, { managedFields: true });
    const meta = factory.informer(ConfigMap, { metadataOnly: true });
    const slim = factory.informer(ConfigMap, { select: ['data'] });
    await factory.start();
    const { managedFields, ...metadata } = stored.metadata;
    const { name, namespace, uid, resourceVersion } = metadata;
    t.expect(managedFields).toHaveLength(1);
    t.expect(whole.get(stored)).toEqual(stored);
    t.expect(plain.get(stored)).toEqual({ ...stored, metadata });
    t.expect(meta.get(stored)).toEqual({ metadata });
    t.expect(slim.get(stored)).toEqual({ metadata: { name, namespace, uid, resourceVersion }, data: { value: 'x' } });
    t.expect(() => Object.assign(plain.get(stored)?.metadata.labels ?? {}, { app: 'x' })).toThrow(TypeError);
  });

  test('waitFor settles on a present, a future and an absent object, and gives up when told to', async (t) => {
    const { factory, namespace, put, remove } = await scene(t);
    const maps = factory.informer(ConfigMap);
    const key = `${namespace}/a`;
    const future = maps.waitFor(key, (map) => map?.data?.value === 'ready');
    await factory.start();
    await put('a');
    await put('a', 'ready');
    t.expect(await future).toBe(await maps.waitFor(key, Boolean));
    await remove('a');
    t.expect(await maps.waitFor(key, (map) => !map)).toBeUndefined();
    await t.expect(maps.waitFor(key, Boolean, { timeoutMs: 1 })).rejects.toThrow(TimeoutError);
    await t
      .expect(maps.waitFor(key, Boolean, { signal: AbortSignal.abort(new Error('enough')) }))
      .rejects.toThrow('enough');
    await t.expect(maps.waitFor('a', Boolean)).rejects.toThrow(UsageError);
    const pending = t.expect(maps.waitFor(key, Boolean)).rejects.toThrow(StoppedError);
    await factory.stop();
    await pending;
  });

  test('waitFor refuses to call an object absent that the informer can never hold', async (t) => {
    const logger = { debug() {}, info() {}, warn() {}, error() {} };
    const { factory, admin, namespace, put, remove } = await scene(t, { client: { logger } });
    const other = await freshNamespace(admin);
    const map = await put('a', '', {}, other);
    const blind = [
      { namespaces: [namespace] },
      { namespaces: [other], fieldSelector: 'metadata.name=b' },
      { namespaces: [other], fieldSelector: 'metadata.name!=a' },
      { namespaces: [namespace, other], fieldSelector: `metadata.namespace=${namespace}` },
    ].map((options) => factory.informer(ConfigMap, options));
    const seeing = factory.informer(ConfigMap, { namespaces: [other], fieldSelector: 'metadata.name=a' });
    await factory.start();
    for (const maps of blind) await t.expect(maps.waitFor(map, (found) => !found)).rejects.toThrow(UsageError);
    const changed = [...blind, seeing].map((maps) => maps.waitFor(map, (found) => found?.data?.value === 'new'));
    const [first] = await Promise.all([Promise.race(changed), put('a', 'new', {}, other)]);
    t.expect(first?.data).toEqual({ value: 'new' });
    await Promise.all([seeing.waitFor(map, (found) => !found), remove('a', other)]);
  });

  test('waitFor holds on until the factory adds the namespace', async (t) => {
    const { factory, admin, namespace } = await scene(t);
    const other = await freshNamespace(admin);
    const maps = factory.informer(ConfigMap);
    await factory.start();
    const absent = maps.waitFor(`${other}/a`, (map) => !map);
    await t.expect(maps.waitFor(`${other}/a`, (map) => !map, { timeoutMs: 1 })).rejects.toThrow(TimeoutError);
    await factory.setNamespaces([namespace, other]);
    t.expect(await absent).toBeUndefined();
  });
});

describe.concurrent('subscribers', () => {
  test('a late one gets the current state first, and none hears anything after leaving', async (t) => {
    const { factory, put, converged } = await scene(t);
    const maps = factory.informer(ConfigMap);
    await factory.start();
    await put('a');
    await converged(maps);
    const heard: unknown[] = [];
    const unsubscribe = maps.subscribe({
      onAdd: ({ metadata }, { initial }) => void heard.push([metadata.name, initial]),
    });
    await put('b');
    await converged(maps);
    unsubscribe();
    await put('c');
    await converged(maps);
    t.expect(heard).toEqual([
      ['a', true],
      ['b', false],
    ]);
  });

  test('the iterator yields events until the informer stops', async (t) => {
    const { factory, put, remove } = await scene(t);
    await put('a');
    const maps = factory.informer(ConfigMap);
    await factory.start();
    const types: string[] = [];
    const next = { ADDED: () => put('a', 'new'), MODIFIED: () => remove('a'), DELETED: () => factory.stop() };
    for await (const { type } of maps) {
      types.push(type);
      await next[type]();
    }
    t.expect(types).toEqual(['ADDED', 'MODIFIED', 'DELETED']);
  });

  test('relabelling into and out of the selector is an add and a delete', async (t) => {
    const { factory, put } = await scene(t, { factory: { labelSelector: { matchLabels: { tier: 'web' } } } });
    const { log } = record(factory.informer(ConfigMap));
    const byName = record(factory.informer(ConfigMap, { labelSelector: '', fieldSelector: 'metadata.name=b' }));
    await factory.start();
    await put('a', '', { tier: 'db' });
    await put('a', '', { tier: 'web' });
    await put('a', '', { tier: 'db' });
    await put('b');
    await t.expect.poll(() => [log, byName.log]).toEqual([['add a', 'delete a'], ['add b']]);
  });

  test('a handler, transform or indexer that fails is reported, and all else goes on', async (t) => {
    const { factory, put, errors } = await scene(t);
    const failOn = (name: string, what: string) => (map: ConfigMap) => {
      if (map.metadata.name === name) throw new Error(what);
      return map;
    };
    const maps = factory.informer(ConfigMap, {
      transform: failOn('a', 'transform'),
      indexes: { name: (map) => failOn('b', 'indexer')(map).metadata.name },
    });
    maps.subscribe({ onAdd: failOn('c', 'throw') });
    maps.subscribe({ onAdd: async (map) => failOn('d', 'rejection')(map) });
    const { log } = record(maps);
    await factory.start();
    for (const name of 'abcde') await put(name);
    await t.expect.poll(() => log).toEqual(['add b', 'add c', 'add d', 'add e']);
    t.expect(errors.map(({ cause }) => (cause as Error).message)).toEqual([
      'transform',
      'indexer',
      'throw',
      'rejection',
    ]);
    t.expect(names(maps.byIndex('name', 'e'))).toEqual(['e']);
  });

  test('a slow async one keeps the order of each key, and what piles up is merged by key', async (t) => {
    const { factory, put, converged } = await scene(t);
    await Promise.all([put('a', '0'), put('b', '0')]);
    const maps = factory.informer(ConfigMap);
    let release = () => {};
    const gate = new Promise<void>((resolve) => {
      release = resolve;
    });
    const heard: string[] = [];
    maps.subscribe({
      async onUpdate(before, after) {
        heard.push(`${after.metadata.name} ${before.data?.value}→${after.data?.value}`);
        await gate;
      },
    });
    const quick = record(maps);
    await factory.start();
    for (let version = 1; version <= 10; version++) for (const name of 'ab') await put(name, String(version));
    await converged(maps);
    t.expect([heard, quick.log.length]).toEqual([['a 0→1'], 22]);
    release();
    await t.expect.poll(() => heard).toEqual(['a 0→1', 'b 0→1', 'a 1→10', 'b 1→10']);
  });

  test('a resync makes no request, and a relist does', async (t) => {
    const clock = new FakeClock();
    const { factory, proxy, put, converged } = await scene(t, { client: { clock } });
    const maps = factory.informer(ConfigMap, { resyncMs: 1000, relistMs: 5000 });
    const [{ log }, other] = [record(maps), record(factory.informer(ConfigMap))];
    await factory.start();
    await put('a');
    await converged(maps);
    const requests = proxy.requests.length;
    await clock.advance(2000);
    t.expect([log, other.log, proxy.requests.length]).toEqual([['add a', 'resync a', 'resync a'], ['add a'], requests]);
    await clock.advance(3000);
    await t.expect.poll(() => maps.freshness.relists).toBe(1);

    proxy.inject({ match: isWatch, respond: { status: 200, body: '', keepOpen: true } });
    await maps.relist();
    await put('unwatched');
    await maps.relist();
    t.expect(names(maps.list())).toEqual(['a', 'unwatched']);
  });
});

describe.concurrent('the factory', () => {
  test('shares one watch and one store, until the last informer stops', async (t) => {
    const { factory, proxy, put, converged } = await scene(t);
    const first = factory.informer(ConfigMap, { indexes: { mine: () => 'x' } });
    await factory.start();
    const map = await put('a');
    await converged(first);
    const requests = proxy.requests.length;
    const second = factory.informer(ConfigMap, { indexes: { mine: () => 'y' } });
    await second.synced();
    t.expect(second.get(map)).toBe(first.get(map));
    t.expect([first.byIndex('mine', 'y'), names(second.byIndex('mine', 'y'))]).toEqual([[], ['a']]);
    await first.stop();
    await put('b');
    await converged(second);
    t.expect([proxy.requests.length, factory.informers]).toEqual([requests, [second]]);
  });

  test("keeps one caller's transform from another", async (t) => {
    const { factory, put } = await scene(t);
    const map = await put('a', 'x');
    const cut = factory.informer(ConfigMap, { transform: ({ metadata }) => ({ metadata, cut: true }) });
    const whole = factory.informer(ConfigMap);
    await factory.start();
    t.expect([cut.get(map)?.cut, whole.get(map)?.data]).toEqual([true, { value: 'x' }]);
  });

  test('merges namespaces under Roles alone, and changes them while running', async (t) => {
    const { plane, admin, put, namespace: one } = await scene(t);
    const [two, three] = [await freshNamespace(admin), await freshNamespace(admin)];
    const user = await plane.addUser(uniqueName());
    for (const [name, namespace] of Object.entries({ one, two, three })) {
      await Promise.all([user.grant(reader(['list', 'watch']), { namespace }), put(name, '', {}, namespace)]);
    }
    const factory = new InformerFactory(await user.connect(), { namespaces: [one, two] });
    t.onTestFinished(() => factory.stop());
    const maps = factory.informer(ConfigMap, { indexes: { all: () => '' } });
    const { log } = record(maps);
    await factory.start();
    t.expect(names(maps.list())).toEqual(['one', 'two']);
    await factory.setNamespaces([two, three]);
    t.expect([names(maps.byIndex('all', '')), log.slice(2)]).toEqual([
      ['three', 'two'],
      ['delete one', 'add three'],
    ]);
  });

  test('moves between all namespaces and one with no event for what stays', async (t) => {
    const label = uniqueName();
    const { factory, admin, put, namespace } = await scene(t, { factory: { labelSelector: label } });
    await Promise.all([
      put('here', '', { [label]: '' }),
      put('idle', '', { [label]: '' }),
      put('there', '', { [label]: '' }, await freshNamespace(admin)),
    ]);
    const { log, misfits } = record(factory.informer(ConfigMap));
    const spaces = factory.informer(Namespace, { labelSelector: '' });
    await factory.start();
    await factory.setNamespaces(undefined);
    await factory.setNamespaces([namespace]);
    await put('here', 'changed', { [label]: '' });
    await t.expect.poll(() => log.slice(2)).toEqual(['add there', 'delete there', 'update here']);
    t.expect([misfits, spaces.get('default')?.kind]).toEqual([[], 'Namespace']);
  });

  test('resumes the watch of one absent object under a Role that names only it', async (t) => {
    const rules = reader(['list', 'watch']).map((rule) => ({ ...rule, resourceNames: ['settings'] }));
    const { factory, proxy, put } = await scene(t, {
      user: await (await sharedPlane()).addUser(uniqueName(), { rules }),
    });
    const maps = factory.informer(ConfigMap, { fieldSelector: 'metadata.name=settings' });
    await factory.start();
    proxy.reset();
    await maps.waitFor(await put('settings'), Boolean, { timeoutMs: 20_000 });
  });

  test.for([
    ['watch', ['list']],
    ['(list|watch)', []],
  ] as const)('rejects a start that lacks %s, naming verb, resource and namespace', async ([verb, verbs], t) => {
    const rules = verbs.length > 0 ? reader([...verbs]) : [];
    const { factory, namespace } = await scene(t, {
      user: await (await sharedPlane()).addUser(uniqueName(), { rules }),
    });
    factory.informer(ConfigMap);
    const error = await factory.start({ timeoutMs: Infinity }).catch((thrown) => thrown);
    t.expect(error).toBeInstanceOf(ForbiddenError);
    t.expect(error.message).toMatch(new RegExp(`^cannot ${verb} configmaps in namespace "${namespace}".*to a Role$`));
  });

  test('gives up a start on its timeout, with the cause, or on its signal', async (t) => {
    const { factory, proxy } = await scene(t);
    const outage = proxy.inject({ respond: { status: 503 } });
    const maps = factory.informer(ConfigMap);
    const controller = new AbortController();
    const aborted = t.expect(factory.start({ signal: controller.signal })).rejects.toThrow('enough');
    await t.expect.poll(() => maps.freshness.reason).toContain('Service Unavailable');
    controller.abort(new Error('enough'));
    await aborted;
    await t.expect(factory.start({ timeoutMs: 1 })).rejects.toThrow(/waited 1 ms .* Service Unavailable/);
    outage.remove();
    await factory.start();
  });

  test('refuses a misspelt option, a bad selector and one past the limit', async (t) => {
    const { factory } = await scene(t);
    t.expect(() => factory.informer(ConfigMap, { namespace: 'x' } as never)).toThrow('has no option "namespace"');
    t.expect(() => factory.informer(ConfigMap, { labelSelector: 'a in (' })).toThrow(/selector/);
    const huge = 'a'.repeat(2 * 1024 * 1024 + 1);
    for (const option of ['labelSelector', 'fieldSelector'])
      t.expect(() => factory.informer(ConfigMap, { [option]: huge })).toThrow(LimitError);
    factory.informer(ConfigMap, { fieldSelector: 'spec.nope=1' });
    await t.expect(factory.start()).rejects.toThrow(/spec.nope/);
  });
});
