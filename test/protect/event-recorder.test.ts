import { ConfigMap, Event, EventRecorder, InformerFactory, UsageError } from 'kinform';
import { describe, expect, it } from 'vitest';
import { eventually, recordingLogger, Site } from './rig.ts';

describe.concurrent('an EventRecorder outside a controller', () => {
  it('stores an Event under its component, and merges a repeat', async (context) => {
    const { kube, namespace } = await Site.open(context);
    const about = await kube.create(ConfigMap, { metadata: { namespace, name: 'settings' } });
    const recorder = new EventRecorder(kube, { component: 'example.com/backup' });
    for (let times = 0; times < 2; times++) {
      recorder.record(about, { type: 'Warning', reason: 'BackupFailed', message: 'the disk is full' });
      await recorder.flush();
    }
    await eventually(async () =>
      expect((await kube.list(Event, { namespace })).items).toMatchObject([
        {
          reason: 'BackupFailed',
          count: 2,
          reportingComponent: 'example.com/backup',
          involvedObject: { kind: 'ConfigMap', uid: about.metadata.uid },
        },
      ]),
    );
    const unstored = { metadata: { name: 'x' } } as ConfigMap;
    expect(() => recorder.record(unstored, { reason: 'Saved', message: '' })).toThrow(UsageError);
    expect(() => new EventRecorder(kube, { component: '' })).toThrow('`component`');
  });

  it("does not spend an object's budget on the writes that an outage fails", async (context) => {
    const site = await Site.open(context);
    const { proxy, kube } = await site.proxy();
    const about = await kube.create(ConfigMap, { metadata: site.ref('settings') });
    const recorder = new EventRecorder(kube, { component: 'x', onError: () => {} });
    const outage = proxy.inject({ respond: { status: 503 } });
    for (let times = 0; times < 30; times++) recorder.record(about, { reason: 'During', message: '' });
    await recorder.flush();
    expect(outage.hits).toBeGreaterThan(0);
    outage.remove();
    recorder.record(about, { reason: 'After', message: '' });
    await eventually(async () => {
      const { items } = await kube.list(Event, { namespace: site.namespace });
      expect(items.map(({ reason }) => reason)).toEqual(['After']);
    });
  });

  it('writes nothing when its guard throws, and reports that once', async (context) => {
    const { kube, namespace } = await Site.open(context);
    const about = await kube.create(ConfigMap, { metadata: { namespace, name: 'settings' } });
    const errors: string[] = [];
    const guard = () => {
      throw new Error('deposed');
    };
    const recorder = new EventRecorder(kube, { component: 'x', guard, onError: ({ message }) => errors.push(message) });
    for (const reason of ['First', 'Second']) recorder.record(about, { reason, message: '' });
    await recorder.flush();
    await eventually(() => expect(errors).toEqual(['deposed']));
    expect((await kube.list(Event, { namespace })).items).toEqual([]);
  });
});

it('a client from withLogger logs to its own logger, and closes the first with it', async (context) => {
  const { kube, log } = await (await Site.open(context)).limited([]);
  const own = recordingLogger();
  const other = kube.withLogger(own.logger);
  const factory = new InformerFactory(other);
  factory.informer(ConfigMap);
  await expect(factory.start()).rejects.toThrow('configmaps');
  await factory.stop();
  expect([own.complaints().length > 0, log.complaints()]).toEqual([true, []]);
  await other.close();
  expect(kube.closed.aborted).toBe(true);
});
