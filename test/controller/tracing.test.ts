import { context, propagation, SpanKind, SpanStatusCode, trace } from '@opentelemetry/api';
import { InMemorySpanExporter, NodeTracerProvider, SimpleSpanProcessor } from '@opentelemetry/sdk-trace-node';
import { ConfigMap, Event, Secret } from 'kinform';
import { expect, onTestFinished, test } from 'vitest';
import { freshNamespace } from '../support/plane.ts';
import { spawnTs } from '../support/process.ts';
import { admin, customKind, gate, plane, setUp } from './harness.ts';

const Widget = await customKind();
const SLOW = { backoff: { baseMs: 600_000, maxMs: 600_000 } };

/** Registers the SDK until the test ends. */
function registerSdk({ contextManager } = {}) {
  const exporter = new InMemorySpanExporter();
  new NodeTracerProvider({ spanProcessors: [new SimpleSpanProcessor(exporter)] }).register({ contextManager });
  onTestFinished(() => {
    for (const api of [trace, context, propagation]) api.disable();
  });
  const spans = () => exporter.getFinishedSpans();
  const childrenOf = (span) => spans().filter((child) => child.parentSpanContext?.spanId === span.spanContext().spanId);
  const treeOf = (span) => [span.name, ...childrenOf(span).map(treeOf)];
  return { spans, childrenOf, treeOf, runs: () => spans().filter(({ name }) => name === 'reconcile widget') };
}

function inSpan(name, work) {
  return trace.getTracer('test').startActiveSpan(name, (span) => work().finally(() => span.end()));
}

test("runs that overlap are traces of their own, with their requests and the user's spans beneath them", async () => {
  const { runs, treeOf, childrenOf, spans } = registerSdk();
  const { manager, kube, proxy, namespace, make, start } = await setUp();
  const names = ['a', 'b', 'c', 'd'];
  const together = gate();
  let begun = 0;
  manager.controller(Widget, { concurrency: 4 }).reconcile(async ({ metadata: { name } }, ctx) => {
    if (++begun === names.length) together.open();
    await together;
    await ctx.create(ConfigMap, { metadata: { name } });
    await inSpan('check', () => kube.get(ConfigMap, { namespace, name }));
    await kube.list(Secret, { namespace });
    return { requeueAfterMs: 600_000 };
  });
  for (const name of names) await make(Widget, name);
  await inSpan('main', start);
  await expect.poll(runs).toHaveLength(4);
  expect(new Set(runs().map((run) => run.spanContext().traceId)).size).toBe(4);
  expect(spans()).toHaveLength(1 + 4 * 5);
  for (const name of names) {
    const key = `${namespace}/${name}`;
    const run = runs().find(({ attributes }) => attributes['kinform.key'] === key);
    expect(treeOf(run)).toEqual([
      'reconcile widget',
      ['POST configmaps'],
      ['check', ['GET configmaps']],
      ['GET secrets'],
    ]);
    expect([run.parentSpanContext, run.status.code]).toEqual([undefined, SpanStatusCode.UNSET]);
    expect(run.attributes).toEqual({
      'kinform.controller': 'widget',
      'kinform.kind': 'Widget',
      'kinform.key': key,
      'kinform.reasons': [`initial Widget ${key}`],
      'kinform.failures': 0,
      'kinform.outcome': 'success',
      'kinform.requeue_after_ms': 600_000,
      'k8s.namespace.name': namespace,
    });
    const [get] = childrenOf(childrenOf(run)[1]);
    const path = `/api/v1/namespaces/${namespace}/configmaps/${name}`;
    expect(get.kind).toBe(SpanKind.CLIENT);
    expect(get.attributes).toEqual({
      'http.request.method': 'GET',
      'http.response.status_code': 200,
      'url.full': kube.server + path,
      'server.address': '127.0.0.1',
      'server.port': Number(new URL(kube.server).port),
      'kinform.verb': 'get',
      'k8s.namespace.name': namespace,
    });
    const { traceId, spanId } = get.spanContext();
    expect(proxy.requests.find((sent) => sent.path === path).headers.traceparent).toBe(`00-${traceId}-${spanId}-01`);
  }
});

test('failures and repeats are marked, and no span quotes what was sent or answered', async () => {
  const { runs, childrenOf, spans } = registerSdk();
  const { manager, kube, proxy, errors, make, start } = await setUp();
  manager.controller(Widget, SLOW).reconcile(async (_, ctx) => {
    await kube.request({ path: '/version', query: { token: 'hunter2' } });
    await ctx.create(ConfigMap, { metadata: { name: 'child', labels: { password: 'hunter2!' } } });
  });
  await start();
  proxy.inject({ match: '/version', dropResponse: true, times: 1 });
  await make(Widget, 'w');
  await expect.poll(runs).toHaveLength(1);
  const [run] = runs();
  const verdict = ({ name, status, attributes }) => [
    name,
    status.code,
    attributes['error.type'],
    attributes['http.request.resend_count'],
  ];
  expect([run, ...childrenOf(run)].map(verdict)).toEqual([
    ['reconcile widget', SpanStatusCode.ERROR, 'InvalidError', undefined],
    ['GET', SpanStatusCode.ERROR, 'ConnectionError', undefined],
    ['GET', SpanStatusCode.UNSET, undefined, 1],
    ['POST configmaps', SpanStatusCode.ERROR, '422', undefined],
  ]);
  expect(errors[0].message).toContain('hunter2');
  const exported = spans().map(({ name, attributes, status, events }) => ({ name, attributes, status, events }));
  expect(JSON.stringify(exported)).not.toMatch(/hunter2|Bearer/);
});

test('watches, caches, Events and work that outlives a run are not its children', async () => {
  const { runs, spans } = registerSdk();
  const { manager, kube, namespace, make, start, all } = await setUp();
  const [eventWritten, ended] = [gate(), gate()];
  let late: Promise<unknown>;
  manager.controller(Widget).reconcile(async (_, ctx) => {
    await manager.cache.informer(Secret).synced();
    for await (const _ of kube.watch(Widget, { namespace })) break;
    ctx.event({ reason: 'Seen', message: 'seen' });
    await eventWritten;
    late = ended.then(() => kube.request({ path: '/version' }));
  });
  await start();
  await make(Widget, 'w');
  await expect.poll(() => all(Event)).toHaveLength(1);
  eventWritten.open();
  await expect.poll(runs).toHaveLength(1);
  ended.open();
  await late;
  await kube.request({ path: '/version' });
  expect(spans().map(({ name }) => name)).toEqual(['reconcile widget']);
});

test('an SDK may register after the start, and without a context manager', async () => {
  const { manager, make, start } = await setUp();
  manager.controller(Widget).reconcile((_, ctx) => ctx.create(ConfigMap, { metadata: { name: 'child' } }));
  await start();
  const { spans } = registerSdk({ contextManager: null });
  await make(Widget, 'w');
  await expect
    .poll(() => spans().map(({ name, attributes }) => [name, attributes['kinform.outcome']]))
    .toEqual([['reconcile widget', 'success']]);
});

test('with the API installed and no SDK, kinform loads nothing of OpenTelemetry', async () => {
  const namespace = await freshNamespace(admin);
  await admin.create(Secret, { metadata: { namespace, name: 's' } });
  const output = async (...args) => {
    const script = new URL('untraced.ts', import.meta.url);
    return (await spawnTs(script, [namespace, ...args], { kubeconfig: plane.kubeconfig }).exited).stdout;
  };
  // The last two show that the program would notice an import and a require.
  const [plain, ...loading] = await Promise.all([output(), output('@opentelemetry/api'), output('prom-client')]);
  expect(plain).toBe('done\n');
  for (const text of loading) expect(text).toContain('@opentelemetry/api');
});
