import { ConfigMap, InformerFactory, Lease } from 'kinform';
import { expect, test } from 'vitest';
import { freshNamespace, sharedPlane } from '../support/plane.ts';
import { spawnTs } from '../support/process.ts';

const TIMINGS = { leaseDurationMs: 3000, renewDeadlineMs: 2400, retryPeriodMs: 300 };

test('three processes write one at a time through SIGSTOP, a partition, kill -9 and SIGTERM', async () => {
  const plane = await sharedPlane();
  const kube = await plane.connect();
  const namespace = await freshNamespace(kube);
  await kube.create(ConfigMap, { metadata: { namespace, name: 'work', labels: { work: '' } } });
  await kube.create(ConfigMap, { metadata: { namespace, name: 'log' } });

  // etcd numbers all writes in one sequence, which orders the log against the Lease without any clock.
  const writes = [];
  const leases = [];
  const factory = new InformerFactory(kube, { namespaces: [namespace] });
  const version = ({ metadata }) => Number(metadata.resourceVersion);
  const logLease = (lease) => leases.push({ ...lease.spec, version: version(lease) });
  factory.informer(Lease).subscribe({ onAdd: logLease, onUpdate: (_, lease) => logLease(lease) });
  factory.informer(ConfigMap).subscribe({ onUpdate: (_, log) => writes.push({ ...log.data, version: version(log) }) });
  await factory.start();

  const replicas = {};
  for (const identity of ['a', 'b', 'c']) {
    const proxy = await plane.proxy();
    const args = [namespace, identity, JSON.stringify(TIMINGS)];
    replicas[identity] = { identity, proxy, process: spawnTs(new URL('replica.ts', import.meta.url), args, proxy) };
  }
  await Promise.all(Object.values(replicas).map(({ process }) => process.waitFor('synced')));
  const successor = async (former) => {
    await expect.poll(() => writes.at(-1)?.identity ?? former?.identity).not.toBe(former?.identity);
    await expect.poll(() => leases.at(-1).holderIdentity).toBe(writes.at(-1).identity);
    return replicas[writes.at(-1).identity];
  };
  const lastHandover = () => {
    const at = leases.findLastIndex(({ holderIdentity }) => holderIdentity !== leases.at(-1).holderIdentity) + 1;
    return { before: leases[at - 1], gapMs: Date.parse(leases[at].acquireTime) - Date.parse(leases[at - 1].renewTime) };
  };
  const losses = ({ process }) => process.lines.filter((line) => line === 'ended: LeadershipLostError').length;

  const frozen = await successor(undefined);
  frozen.process.child.kill('SIGUSR2');
  const cutOff = await successor(frozen);
  frozen.process.child.kill('SIGCONT');
  await expect.poll(() => losses(frozen)).toBeGreaterThan(0);

  const lossesBefore = losses(cutOff);
  cutOff.proxy.partition();
  const killed = await successor(cutOff);
  await expect.poll(() => losses(cutOff)).toBeGreaterThan(lossesBefore);
  // Healing alone would deliver the request that was in flight, which no election can prevent.
  cutOff.proxy.reset();
  cutOff.proxy.heal();

  await killed.process.kill('SIGKILL');
  const retired = await successor(killed);
  const afterKill = lastHandover();
  expect(afterKill.gapMs).toBeGreaterThanOrEqual(TIMINGS.leaseDurationMs);

  expect(await retired.process.kill('SIGTERM')).toMatchObject({ code: 0 });
  const last = await successor(retired);
  const afterTerm = lastHandover();
  expect(afterTerm.before.holderIdentity).toBe('');
  expect(await last.process.kill('SIGTERM')).toMatchObject({ code: 0 });
  await expect.poll(() => leases.at(-1).holderIdentity).toBe('');
  await factory.stop();

  const holderAt = (write) => leases.findLast((lease) => lease.version < write.version).holderIdentity;
  expect(writes.filter((write) => write.identity !== holderAt(write))).toEqual([]);
  expect(writes.filter((write, index) => write.identity !== writes[index - 1]?.identity).length).toBeGreaterThanOrEqual(
    5,
  );
  if (process.env.KINFORM_PRINT_HANDOVER) console.log({ ...TIMINGS, kill: afterKill.gapMs, term: afterTerm.gapMs });
});
