import { type Kube, StoppedError, UsageError } from 'kinform';
import { FakeClock } from 'kinform/testing';
import { describe, test } from 'vitest';
import { resolveCategory } from '../../src/client/discovery.ts';
import { scene } from '../cache/scene.ts';
import { customKind, recordingLogger } from '../controller/harness.ts';

const paths = ({ requests }) => requests.map(({ path }) => path);
const isBuiltIn = ({ group }) => !group.includes('.') || group.endsWith('.k8s.io');
const resolveAll = (kube: Kube, resources) =>
  Promise.all(
    resources.map(({ plural, version, group }) => kube.resolve(group ? `${plural}.${version}.${group}` : plural)),
  );

describe.concurrent('resolve', () => {
  test('takes two requests for all callers and loggers, until a minute has passed', async (t) => {
    const clock = new FakeClock();
    const { kube, proxy } = await scene(t, { client: { clock } });
    const found = await Promise.all([kube.resolve('deploy'), kube.resolve('po')]);
    found.push(await kube.withLogger(recordingLogger()).resolve('hpa'));
    t.expect(found.map(({ apiVersion }) => apiVersion)).toEqual(['apps/v1', 'v1', 'autoscaling/v2']);
    t.expect(paths(proxy)).toEqual(['/apis', '/api']);
    await clock.advance(60_000);
    await kube.resolve('deploy');
    t.expect(proxy.requests).toHaveLength(4);
    await t.expect(kube.resolve('deploy', { timeout: 1 })).rejects.toThrow(UsageError);
    await kube.close();
    await t.expect(kube.resolve('deploy')).rejects.toThrow(StoppedError);
  });

  test('describes each resource as discover does, with or without aggregated discovery', async (t) => {
    const { kube, admin, proxy } = await scene(t);
    const resources = (await admin.discover()).filter(isBuiltIn);
    t.expect(resources.find(({ plural }) => plural === 'pods')?.categories).toEqual(['all']);
    t.expect(await resolveAll(admin, resources)).toEqual(resources);
    proxy.inject({ match: /^\/apis$/, respond: { status: 200, body: await admin.request({ path: '/apis' }) } });
    t.expect(await resolveAll(kube, resources)).toEqual(resources);
    t.expect(paths(proxy).filter((path) => path === '/apis/apps/v1')).toHaveLength(1);
    const all = (await resolveCategory(kube, 'all', {})).filter(({ group }) => group === 'autoscaling');
    t.expect(all.map(({ version }) => version)).toEqual(['v2']);
  });

  test('reads again once for a name that it lacks, so it finds a new CRD', async (t) => {
    const { kube, proxy } = await scene(t);
    await t.expect(kube.resolve('nope')).rejects.toThrow('no resource called "nope"');
    t.expect(proxy.requests).toHaveLength(2);
    await t.expect(kube.resolve('nope')).rejects.toThrow('no resource called "nope"');
    t.expect(proxy.requests).toHaveLength(4);
    const Widget = await customKind();
    t.expect(await kube.resolve(`widget.${Widget.group}`)).toMatchObject(Widget);
  });

  test('does not take a read that began before the call as proof that a name is missing', async (t) => {
    const { kube, proxy } = await scene(t);
    proxy.inject({ match: /^\/apis$/, times: 1, respond: { status: 200, body: { kind: 'APIGroupDiscoveryList' } } });
    const [, late] = await Promise.all([kube.resolve('po'), kube.resolve('deploy')]);
    t.expect(late.kind).toBe('Deployment');
  });

  test("is not failed by another caller's abort or deadline, and keeps no failure", async (t) => {
    const { kube, proxy } = await scene(t);
    proxy.inject({ times: 1, respond: { status: 403 } });
    await t.expect(kube.resolve('po')).rejects.toThrow('Forbidden');
    const controller = new AbortController();
    proxy.inject({ delayMs: 50 });
    const calls = [
      kube.resolve('po', { timeoutMs: 1 }),
      kube.resolve('po', { signal: controller.signal }),
      kube.resolve('po'),
    ];
    controller.abort(new Error('enough'));
    t.expect(await Promise.allSettled(calls)).toMatchObject([
      { reason: { name: 'TimeoutError' } },
      { reason: { message: 'enough' } },
      { value: { kind: 'Pod' } },
    ]);
  });

  test('names a group whose server is down', async (t) => {
    const { kube, proxy } = await scene(t);
    const items = [{ metadata: { name: 'metrics.k8s.io' }, versions: [{ version: 'v1beta1', freshness: 'Stale' }] }];
    proxy.inject({ match: /^\/apis$/, respond: { status: 200, body: { kind: 'APIGroupDiscoveryList', items } } });
    await t
      .expect(kube.resolve('pods.metrics.k8s.io'))
      .rejects.toThrow('right now: no answer from metrics.k8s.io/v1beta1');
  });
});
