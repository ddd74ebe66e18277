import { Lease } from 'kinform';
import { expect, it } from 'vitest';
import { codeOf, eventually, jumpingClock, P, Site } from './rig.ts';

// The rules of the first released chart, for one cluster that is both core and worker.
const STATUS_WRITER = [
  { apiGroups: [P], resources: ['podprotectors'], verbs: ['get', 'list', 'watch'] },
  { apiGroups: [P], resources: ['podprotectors/status'], verbs: ['update'] },
];
const PODS = { apiGroups: [''], resources: ['pods'] };
const LEASES = { apiGroups: ['coordination.k8s.io'], resources: ['leases'] };
const AGGREGATOR = [...STATUS_WRITER, { ...PODS, verbs: ['list', 'watch'] }];
const ELECTION = [
  { ...LEASES, verbs: ['create'] },
  { ...LEASES, resourceNames: ['aggregator'], verbs: ['get', 'update'] },
];
const WEBHOOK = [...STATUS_WRITER, { ...PODS, verbs: ['get'] }];

it('protects under the first released Roles with one warning each, and uses rights that come later', async (context) => {
  const site = await Site.open(context);
  const { namespace } = site;
  const invalid = { selector: { matchExpressions: [{ key: 'app', operator: 'in' }] } };
  const [counter, guard] = await Promise.all([
    site.limited(AGGREGATOR),
    site.limited(WEBHOOK),
    site.addReadyPods(4),
    site.protect(2),
    site.protect(1, invalid, 'invalid'),
  ]);
  await counter.user.grant(ELECTION, { namespace });
  const liveness = { namespace, periodMs: 100 };
  const leaderElection = { ...site.ref('aggregator'), leaseDurationMs: 600_000 };
  const aggregator = site.aggregator({ core: counter.kube, leaderElection, liveness });
  const clock = jumpingClock();
  const distrust = { silentAfterMs: 600_000, livenessNamespace: namespace, clock };
  const webhook = await site.newWebhook({ core: guard.kube, workers: guard.kube, ...distrust });
  await Promise.all([webhook.start(), site.counted(4)]);
  await site.register([webhook.ports.https as number]);

  // With no Lease to be read, a count is trusted however old it is.
  clock.jump(3_600_000);
  const evict = (name: string) => codeOf(site.kube.evict(site.ref(name), { retry: false }));
  expect([await site.remove('web-0'), await evict('web-1')]).toEqual([200, 200]);
  await site.counted(2);
  await eventually(async () => expect([await site.remove('web-2'), await evict('web-2')]).toEqual([429, 429]));
  expect([aggregator.ready, webhook.ready, webhook.cellIsSilent.size]).toEqual([true, true, 0]);

  const losses = ({ log }: typeof guard) => log.lines.filter(({ message }) => message.includes('for want of a right'));
  await eventually(() => expect([losses(counter).length, losses(guard).length]).toEqual([2, 3]));
  for (const { log } of [counter, guard]) {
    const complaints = log.complaints().filter(({ protector }) => protector !== `${namespace}/invalid`);
    expect(complaints).toMatchObject([{ level: 'warn', message: expect.stringContaining('The optional rights are') }]);
  }

  await Promise.all([
    counter.user.grant([{ ...LEASES, verbs: ['patch'] }], { namespace }),
    guard.user.grant([{ ...LEASES, verbs: ['list', 'watch'] }], { namespace }),
  ]);
  await eventually(() => expect([...webhook.cellIsSilent]).toEqual([['default', false]]));
  expect((await site.kube.list(Lease, { namespace })).items).toHaveLength(2);
});
