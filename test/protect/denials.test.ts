import { Pod } from 'kinform';
import { type DenialEvent, PodProtector, type WebhookOptions } from 'kinform/protect';
import { describe, expect, it, type TestContext } from 'vitest';
import { ask, deletionReview, evictionReview } from './reviews.ts';
import { codeOf, eventually, recordingLogger, Site, tally } from './rig.ts';

const UNPRINTABLE = /[\p{Cc}\p{Zl}\p{Bidi_Control}]/u;

/** Counted pods and a webhook that logs. The aggregator has stopped, so reservations stay. */
async function setUp(context: TestContext, pods: number, minimum: number, options?: Partial<WebhookOptions>) {
  const site = await Site.open(context);
  await Promise.all([site.addReadyPods(pods), site.protect(minimum)]);
  const aggregator = site.aggregator();
  await site.counted(pods);
  await aggregator.stop();
  const { logger, lines } = recordingLogger();
  const observed: DenialEvent[] = [];
  const observer = { onDenial: (denial: DenialEvent) => observed.push(denial) };
  const webhook = await site.newWebhook({ logger, observer, ...options });
  await webhook.start();
  const logged = () => lines.filter(({ message }) => message.endsWith('denied a deletion'));
  return { site, webhook, port: webhook.ports.https as number, logged, observed };
}

describe.concurrent('a denial', () => {
  it.for([
    { dryRun: false, codes: [409, 429], message: 'denied a deletion', reason: 'DeletionDenied' },
    { dryRun: true, codes: [200, 200], message: 'would have denied a deletion', reason: 'DeletionWouldBeDenied' },
  ])('gives one log line and an Event, with dryRun $dryRun', async ({ dryRun, codes, message, reason }, context) => {
    const { site, port, logged, observed } = await setUp(context, 3, 2, { dryRun });
    const { namespace } = site;
    await site.register([port]);
    expect(await site.remove('web-0')).toBe(200);
    expect(logged()).toEqual([]);
    const answers = [await site.remove('web-1'), await codeOf(site.kube.evict(site.ref('web-2'), { retry: false }))];
    expect(answers).toEqual(codes);
    const common = {
      ...{ cell: 'default', protector: `${namespace}/web`, user: 'admin', reason: 'quota-reserved' },
      ...{ enforced: !dryRun, dryRun: false, criterion: 'Available', count: 3, minAvailable: 2, silentCells: [] },
    };
    const held = dryRun ? ['web-0', 'web-1'] : ['web-0'];
    expect(observed).toEqual([
      { ...common, pod: `${namespace}/web-1`, verb: 'delete', reserved: 1, reservedFor: ['web-0'] },
      { ...common, pod: `${namespace}/web-2`, verb: 'evict', reserved: held.length, reservedFor: held },
    ]);
    expect(logged()).toEqual(observed.map((denial) => ({ ...denial, level: 'info', message })));
    await eventually(async () => expect(await site.events()).toHaveLength(2));
    expect(await site.events()).toContainEqual(
      expect.objectContaining({
        type: 'Warning',
        reason,
        message: expect.stringMatching(/"admin" to delete the pod \S+\/web-1: PodProtector .*Reserved for: web-0$/),
        involvedObject: expect.objectContaining({ uid: (await site.protector()).metadata.uid }),
      }),
    );
  });

  it('names up to five pods that hold reservations', async (context) => {
    const { site, port } = await setUp(context, 8, 1);
    await site.register([port]);
    for (let index = 0; index < 7; index++) await site.remove(`web-${index}`);
    await expect(site.kube.delete(Pod, site.ref('web-7'), { retry: false })).rejects.toThrow(
      'Reserved for: web-0, web-1, web-2, web-3, web-4 and 2 more',
    );
  });

  it('is one line when several protectors deny, and has no Event if the request is a dry run', async (context) => {
    const { site, webhook, port, logged } = await setUp(context, 1, 1);
    await site.protect(1, {}, 'also');
    const review = deletionReview(site.namespace, 'x', {}, { dryRun: true });
    let asked = 0;
    await eventually(async () => {
      asked++;
      expect((await ask(site, port, review)).status.message).toContain('/also');
    });
    await webhook.stop();
    expect(logged().map(({ dryRun }) => dryRun)).toEqual(Array(asked).fill(true));
    expect(await site.events()).toEqual([]);
  });

  it('is logged every time, while the writes of its Events are limited', async (context) => {
    const { site } = await setUp(context, 1, 1);
    const { proxy, kube } = await site.proxy();
    const { logger, lines } = recordingLogger();
    const webhook = await site.newWebhook({ core: kube, logger });
    await webhook.start();
    for (let index = 0; index < 100; index++) {
      await ask(site, webhook.ports.https as number, deletionReview(site.namespace, `pod-${index}`));
    }
    await eventually(async () => expect(await site.events()).toHaveLength(10));
    await webhook.stop();
    expect(tally(lines.map(({ message }) => message))['denied a deletion']).toBe(100);
    expect(proxy.requests.filter(({ path }) => path.includes('/events')).length).toBeLessThanOrEqual(25);
  });

  it.for([
    ['line breaks and quotes', 'eve"\n{"level":"error"}\r\u2028'],
    ['terminal escapes', '\u001b[2J\u009b31m\u202eeve'],
    ['100,000 escapes', '\u001b'.repeat(100_000)],
    ['100,000 emoji', '😀'.repeat(100_000)],
  ])("keeps a user's name with %s as text", async ([, username = ''], context) => {
    const { site, port, logged } = await setUp(context, 1, 1);
    await ask(site, port, deletionReview(site.namespace, 'x', {}, { userInfo: { username } }));
    await eventually(async () => expect(await site.events()).toHaveLength(1));
    expect(logged()).toMatchObject([{ message: 'denied a deletion', user: [...username].slice(0, 256).join('') }]);
    const [{ message = '' } = {}] = await site.events();
    expect(message).not.toMatch(UNPRINTABLE);
    const [, quoted = ''] =
      /^Did not allow (".+") to delete the pod \S+\/x: PodProtector .* available$/.exec(message) ?? [];
    expect(username.startsWith(JSON.parse(quoted))).toBe(true);
  });

  it("keeps a pod's name that another program stored as text", async (context) => {
    const { site, port } = await setUp(context, 2, 1);
    const value = { buckets: [{ startTime: '2025-01-01T00:00:00.000000Z', podUID: 'u', podName: 'a\u001b[2J\n' }] };
    const patch = [{ op: 'add', path: '/status/cells/0/admissionHistory', value }] as const;
    await site.kube.patch(PodProtector, site.ref('web'), patch, { subresource: 'status' });
    const { status } = await ask(site, port, deletionReview(site.namespace, 'x'));
    expect(status.message).toContain('Reserved for: a\\u001b[2J\\u000a');
  });

  it('is a warning with its cause when the check itself fails', async (context) => {
    const { site, port, logged } = await setUp(context, 1, 0, { workers: new Map() });
    await ask(site, port, evictionReview(site.namespace, 'web-0'));
    const err = expect.objectContaining({ message: expect.stringContaining('no worker client') });
    expect(logged()).toMatchObject([{ level: 'warn', reason: 'error', pod: `${site.namespace}/web-0`, err }]);
  });
});

describe.concurrent('a protector whose selector turns invalid', () => {
  it.for([
    ['selector', 200, 'no pod is guarded'],
    ['aggregationSelector', 429, 'every deletion is denied'],
  ] as const)('shows no counts and an Event until its %s is mended', async ([field, code, effect], context) => {
    const site = await Site.open(context);
    await Promise.all([site.addReadyPods(3), site.protect(1)]);
    const aggregator = site.aggregator();
    const webhook = await site.newWebhook();
    await Promise.all([site.counted(3), webhook.start()]);
    await site.register([webhook.ports.https as number]);
    const select = (operator: string) => {
      const selector = { matchExpressions: [{ key: 'app', operator, values: ['web'] }] };
      return site.kube.patch(PodProtector, site.ref('web'), { spec: { [field]: selector } });
    };
    const invalid = () => [...aggregator.invalidProtectors, ...webhook.invalidProtectors];
    await select('in');
    await site.counted(0);
    await eventually(async () => {
      const event = { type: 'Warning', reason: 'InvalidSelector', message: expect.stringContaining(effect) };
      expect(await site.events()).toMatchObject([event]);
      expect(invalid()).toEqual(Array(2).fill(`${site.namespace}/web`));
      expect(await codeOf(site.kube.delete(Pod, site.ref('web-0'), { dryRun: true, retry: false }))).toBe(code);
    });
    await select('In');
    await site.counted(3);
    await eventually(() => expect(invalid()).toEqual([]));
  });
});
