import { once } from 'node:events';
import { ForbiddenError, LeaderElector, LeadershipLostError, Lease, UsageError } from 'kinform';
import { FakeClock } from 'kinform/testing';
import { expect, onTestFinished, test } from 'vitest';
import { freshNamespace, sharedPlane, uniqueName } from '../support/plane.ts';
import { Spawned } from '../support/process.ts';

const plane = await sharedPlane();
const admin = await plane.connect();
const namespace = await freshNamespace(admin);

/** A candidate that leads until it is told to stop. */
function campaign(kube, options) {
  const elector = new LeaderElector(kube, { namespace, ...options });
  const controller = new AbortController();
  const terms = [];
  const running = elector.run((term) => terms.push(term) && once(term.signal, 'abort'), controller);
  const stop = () => {
    controller.abort();
    return running;
  };
  onTestFinished(stop);
  return { elector, terms, stop };
}

/** A candidate with the default timings on a clock of its own. `pass` moves it on, a request at a time. */
async function onFakeTime(name, identity) {
  const clock = new FakeClock();
  const proxy = await plane.proxy();
  const candidate = campaign(await proxy.connect({ clock }), { name, identity });
  // Between requests a leader has two timers, its pause and its deadline, and a standby has one.
  const isResting = () => clock.pending === (candidate.elector.isLeader ? 2 : 1);
  const resting = () => expect.poll(isResting, { interval: 2 }).toBe(true);
  const pass = async (ms) => {
    for (let left = ms; left > 0; left -= 250) {
      await resting();
      await clock.advance(250);
    }
    await resting();
  };
  return { ...candidate, clock, proxy, pass };
}

const specOf = async (name) => (await admin.get(Lease, { namespace, name })).spec;
const isLeaseWrite = ({ method, path }) => method !== 'GET' && path.includes('/leases');

test('a released Lease is taken within one retry period', async () => {
  const name = uniqueName();
  const first = await onFakeTime(name, 'first');
  await first.pass(0);
  const second = await onFakeTime(name, 'second');
  const heard = [];
  second.elector.onLeader((identity) => heard.push(identity));
  await second.pass(0);
  expect([first.elector.isLeader, second.elector.isLeader]).toEqual([true, false]);
  await first.stop();
  await second.pass(2000);
  expect([second.elector.isLeader, heard]).toEqual([true, ['first', 'second']]);
  expect(await specOf(name)).toMatchObject({ holderIdentity: 'second', leaseTransitions: 1, leaseDurationSeconds: 15 });
});

test("a silent holder's Lease is taken after its duration on the local clock, whatever times it holds", async () => {
  const name = uniqueName();
  const spec = { holderIdentity: 'dead', leaseDurationSeconds: 6, renewTime: '2001-01-01T00:00:00.000000Z' };
  await admin.create(Lease, { metadata: { namespace, name }, spec });
  const { elector, pass } = await onFakeTime(name, 'heir');
  await pass(5750);
  expect(elector.isLeader).toBe(false);
  await pass(250);
  expect(elector.isLeader).toBe(true);
});

test('when only Lease writes fail, the term ends at the renew deadline, and a later one can begin', async () => {
  const { elector, terms, proxy, pass } = await onFakeTime(uniqueName(), 'me');
  await pass(0);
  const fault = proxy.inject({ match: isLeaseWrite, respond: { status: 500 } });
  await pass(9750);
  expect(terms[0].signal.aborted).toBe(false);
  await pass(250);
  expect(terms[0].signal.reason).toBeInstanceOf(LeadershipLostError);
  expect(elector.isLeader).toBe(false);
  fault.remove();
  await pass(2000);
  expect([elector.isLeader, terms.length]).toEqual([true, 2]);
  expect(terms[0].guard).toThrow(LeadershipLostError);
});

test('a process restarted under the same identity leads only after its own write', async () => {
  const name = uniqueName();
  await admin.create(Lease, {
    metadata: { namespace, name },
    spec: { holderIdentity: 'me', leaseDurationSeconds: 15 },
  });
  const proxy = await plane.proxy();
  const fault = proxy.inject({ match: isLeaseWrite, respond: { status: 500 } });
  const { elector, terms } = campaign(await proxy.connect(), { name, identity: 'me', retryPeriodMs: 20 });
  await expect.poll(() => fault.hits).toBeGreaterThan(2);
  expect([elector.leader, elector.isLeader, terms]).toEqual(['me', false, []]);
  fault.remove();
  await expect.poll(() => elector.isLeader).toBe(true);
});

test('a renewal whose answer is lost, or a deleted Lease, does not end the term', async () => {
  const name = uniqueName();
  const { terms, proxy, pass } = await onFakeTime(name, 'me');
  await pass(0);
  const fault = proxy.inject({ match: isLeaseWrite, dropResponse: true, times: 1 });
  await pass(4000);
  await admin.delete(Lease, { namespace, name });
  await pass(10_000);
  expect([fault.hits, terms.length, terms[0].signal.aborted]).toEqual([1, 1, false]);
  expect((await specOf(name)).holderIdentity).toBe('me');
});

test('a leader whose Lease is taken steps down at its next renewal, and does not release it', async () => {
  const name = uniqueName();
  const { terms, pass, stop } = await onFakeTime(name, 'me');
  await pass(0);
  await admin.patch(Lease, { namespace, name }, { spec: { holderIdentity: 'other' } });
  await pass(2000);
  expect(terms[0].signal.reason.message).toContain('"other" holds it');
  await stop();
  expect((await specOf(name)).holderIdentity).toBe('other');
});

test('a missing permission or unsafe timings are refused at once', async () => {
  const kube = await (await plane.addUser(uniqueName())).connect();
  await expect(new LeaderElector(kube, { namespace, name: 'lock' }).run(() => {})).rejects.toThrow(ForbiddenError);
  expect(() => new LeaderElector(kube, { name: 'lock', leaseDurationMs: 5000, renewDeadlineMs: 5000 })).toThrow(
    UsageError,
  );
});

test("a Lease is shared with kube-controller-manager's Go elector", async () => {
  const name = uniqueName();
  const proxy = await plane.proxy();
  const ours = { name, identity: 'ours', leaseDurationMs: 3000, renewDeadlineMs: 2800, retryPeriodMs: 200 };
  const first = campaign(admin, { ...ours, leaseDurationMs: 60_000, renewDeadlineMs: 40_000 });
  await expect.poll(() => first.elector.isLeader).toBe(true);
  const go = new Spawned(plane.binaries.controllerManager, [
    `--kubeconfig=${proxy.kubeconfig}`,
    '--secure-port=0',
    '--controllers=-ttl',
    `--leader-elect-resource-namespace=${namespace}`,
    `--leader-elect-resource-name=${name}`,
    '--leader-elect-lease-duration=3s',
    '--leader-elect-renew-deadline=2800ms',
    '--leader-elect-retry-period=200ms',
  ]);
  const goRequests = (method) => proxy.requests.filter((r) => r.method === method && r.path.endsWith(name)).length;
  await go.waitFor(/attempting to acquire leader lease/i);
  await expect.poll(() => goRequests('GET')).toBeGreaterThan(3);
  expect(goRequests('PUT')).toBe(0);
  expect((await specOf(name)).renewTime).toMatch(/:\d\d\.\d{6}Z$/);

  await first.stop();
  await go.waitFor(/successfully acquired lease/i);
  const second = campaign(admin, { ...ours, leaseDurationMs: 1000, renewDeadlineMs: 900, retryPeriodMs: 100 });
  await expect.poll(() => second.elector.leader).toMatch(/_/);
  // Longer than our own duration: it is the holder's that counts.
  const renewals = goRequests('PUT');
  await expect.poll(() => goRequests('PUT')).toBeGreaterThan(renewals + 6);
  expect(second.terms).toEqual([]);

  await go.kill('SIGKILL');
  const { renewTime } = await specOf(name);
  await expect.poll(() => second.terms.length).toBeGreaterThan(0);
  const taken = await specOf(name);
  expect(taken.holderIdentity).toBe('ours');
  expect(Date.parse(taken.acquireTime) - Date.parse(renewTime)).toBeGreaterThanOrEqual(3000);
});
