import { ClusterView, ConfigMap, InformerFactory, TimeoutError } from 'kinform';
import { FakeClock } from 'kinform/testing';
import { expect, onTestFinished, test } from 'vitest';
import { sharedPlane } from '../support/plane.ts';

/** A client whose lists bring one page, and then hang. */
async function paged() {
  const proxy = await (await sharedPlane()).proxy();
  const clock = new FakeClock();
  const kube = await proxy.connect({ clock });
  onTestFinished(() => kube.close());
  proxy.inject({ match: ({ watch }) => watch, respond: { status: 422 } });
  proxy.inject({ match: ({ query }) => query.resourceVersionMatch, respond: { status: 504 } });
  const items = [{ metadata: { namespace: 'a', name: 'first', uid: 'u', resourceVersion: '1' } }];
  const page = { status: 200, body: { metadata: { resourceVersion: '1', continue: 'more' }, items } };
  proxy.inject({ match: ({ query }) => !query.continue, respond: page });
  proxy.inject({ hang: true });
  const reached = () => expect.poll(() => proxy.requests.some(({ query }) => query.continue)).toBe(true);
  return { kube, clock, reached };
}

test.each([
  [
    'a factory',
    120_000,
    (kube) => {
      const factory = new InformerFactory(kube);
      factory.informer(ConfigMap);
      return factory;
    },
  ],
  ['a cluster view', 30_000, (kube) => new ClusterView(kube, { pods: true })],
])(
  '%s waits past its default timeout for a list that has got further, and not for one that has not',
  async (_, ms, create) => {
    const { kube, clock, reached } = await paged();
    let outcome: unknown = 'waiting';
    create(kube)
      .start()
      .catch((error) => {
        outcome = error;
      });
    await reached();
    await clock.advance(ms);
    expect(outcome).toBe('waiting');
    await clock.advance(ms);
    expect(outcome).toBeInstanceOf(TimeoutError);
  },
);

test('a timeout that the caller names is not extended', async () => {
  const { kube, clock, reached } = await paged();
  const factory = new InformerFactory(kube);
  factory.informer(ConfigMap);
  const failed = expect(factory.start({ timeoutMs: 120_000 })).rejects.toThrow(TimeoutError);
  await reached();
  await clock.advance(120_000);
  await failed;
});
