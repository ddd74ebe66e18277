import { describe, expect, it } from 'vitest';
import { type Deletion, isHarmless, planAdmissions, type Rollback } from './admission.ts';
import { type AggregationInput, planAggregation, planInvalid } from './aggregation.ts';
import { countStamp } from './count-stamp.ts';
import { type CountedPod, countPods } from './health.ts';
import { History, MAX_COMPACTED_UIDS, reservedIn } from './history.ts';
import { formatMicros, parseMicros } from './micro-time.ts';
import { type PodRead, PodView } from './pod-view.ts';
import type { AdmissionBucket, CellStatus, PodProtector, PodProtectorSpec } from './protector.ts';
import { defaultSettings, settingsOf } from './settings.ts';
import { Settlement } from './settlement.ts';
import { statusOf } from './status.ts';

const NOW = Date.UTC(2025, 0, 1, 12);
const WAIT = 66_000;
const DEFAULTS = defaultSettings();
const time = (offsetMs: number) => new Date(NOW + offsetMs).toISOString();

function pod(uid: string, state = 'ready', metadata = {}, readySince = time(-3_600_000)): CountedPod {
  const stage = ['pending', 'scheduled', 'running', 'ready'].indexOf(state);
  return {
    metadata: { namespace: 'shop', name: uid, uid, labels: { app: 'web' }, ...metadata },
    spec: { nodeName: stage >= 1 ? 'node-1' : undefined },
    status: {
      phase: stage >= 2 ? 'Running' : 'Pending',
      conditions: [{ type: 'Ready', status: stage >= 3 ? 'True' : 'False', lastTransitionTime: readySince }],
    },
  };
}

const terminating = (uid: string) => pod(uid, 'ready', { deletionTimestamp: time(30_000) });
const bucket = (podUID: string, offsetMs = -1000): AdmissionBucket => ({ startTime: time(offsetMs), podUID });

function cell(cellID: string, available: number, buckets: AdmissionBucket[] = [], more = {}): CellStatus {
  const aggregation = { totalReplicas: available, availableReplicas: available, ...more };
  return { cellID, aggregation, admissionHistory: { buckets } };
}

function protector(cells: CellStatus[] | undefined, spec: Partial<PodProtectorSpec> = {}, meta = {}): PodProtector {
  return {
    metadata: { namespace: 'shop', name: 'web', uid: 'p', resourceVersion: '1', ...meta },
    spec: { minAvailable: 3, minReadySeconds: 0, selector: { matchLabels: { app: 'web' } }, ...spec },
    status: cells && statusOf(cells),
  };
}

function deletion(target: CountedPod | string, more: Partial<Deletion> = {}): Deletion {
  const flags = { eviction: false, forced: false, dryRun: false };
  return {
    cell: 'a',
    pod: typeof target === 'string' ? pod(target) : target,
    criterion: 'Available',
    ...flags,
    ...more,
  };
}

function admit(before: PodProtector, deletions: Deletion[], rollbacks: Rollback[] = [], now = NOW) {
  const { verdicts, status } = planAdmissions(before, { deletions, rollbacks }, DEFAULTS, now);
  const after = { ...before, status: status ?? before.status };
  const reserved = after.status?.cells.reduce((sum, each) => sum + reservedIn(each), 0) ?? 0;
  return { verdicts, outcomes: verdicts.map(({ outcome }) => outcome), status, after, reserved };
}

describe('counting', () => {
  it('counts each stage, and no terminating pod', () => {
    const pods = [pod('1', 'pending'), pod('2', 'scheduled'), pod('3', 'running'), pod('4'), terminating('5')];
    expect(countPods([...pods, pod('6', 'ready', {}, time(-4000))], 10, NOW)).toEqual({
      counts: { totalReplicas: 5, scheduledReplicas: 4, runningReplicas: 3, readyReplicas: 2, availableReplicas: 1 },
      nextAvailableAt: NOW + 6000,
    });
  });

  it('needs no clock without minReadySeconds', () => {
    expect(countPods([pod('1', 'ready', {}, time(60_000))], 0, NOW).counts.availableReplicas).toBe(1);
  });
});

describe('admission', () => {
  const capped = { admissionHistoryConfig: { maxConcurrentLag: 2 } };
  const compacted = { startTime: time(-2000), endTime: time(-1000), counter: 7 };
  const deleted = { deletionTimestamp: time(0) };
  const elsewhere = { selector: { matchLabels: { app: 'api' } }, aggregationSelector: {} };
  const invalid = { selector: { matchExpressions: [{ key: 'app', operator: 'Near' }] } };

  it.each<[string, PodProtector, string]>([
    ['one to spare', protector([cell('a', 4)]), 'admitted'],
    ['at the minimum', protector([cell('a', 3)]), 'at-minimum'],
    ['under the minimum', protector([cell('a', 1)]), 'at-minimum'],
    ['no status', protector(undefined), 'at-minimum'],
    ['a cell with no counts', protector([{ cellID: 'a' }]), 'at-minimum'],
    ['spare pods in other cells only', protector([cell('b', 2), cell('c', 2)]), 'admitted'],
    ['the spare pod reserved', protector([cell('a', 4, [bucket('y')])]), 'quota-reserved'],
    ['reserved in another cell', protector([cell('a', 2), cell('b', 2, [bucket('y')])]), 'quota-reserved'],
    ['reserved for this very pod', protector([cell('a', 4, [bucket('x')])]), 'admitted'],
    ['reserved for this pod, but since fallen', protector([cell('a', 3, [bucket('x')])]), 'at-minimum'],
    ['a compacted bucket that takes all', protector([cell('a', 10, [compacted])]), 'quota-reserved'],
    ['a compacted bucket that leaves one', protector([cell('a', 11, [compacted])]), 'admitted'],
    ['a negative counter', protector([cell('a', 3, [{ ...compacted, counter: -5 }])]), 'at-minimum'],
    ['under the lag cap', protector([cell('a', 99, [bucket('y')])], capped), 'admitted'],
    ['at the lag cap', protector([cell('a', 99, [bucket('y'), bucket('z')])], capped), 'lag-limit'],
    ['past the lag cap', protector([cell('a', 99, [compacted])], capped), 'lag-limit'],
    ['matched by aggregationSelector alone', protector([cell('a', 3)], elsewhere), 'unprotected'],
    ['an invalid selector', protector([cell('a', 3)], invalid), 'unprotected'],
    ['deleted, with a finalizer', protector([cell('a', 3)], {}, { ...deleted, finalizers: ['f'] }), 'at-minimum'],
    ['deleted, with none', protector([cell('a', 3)], {}, deleted), 'unprotected'],
  ])('%s', (_, given, outcome) => {
    const { outcomes, status } = admit(given, [deletion('x')]);
    expect(outcomes).toEqual([outcome]);
    expect(status !== undefined).toBe(outcome === 'admitted');
  });

  it.each([
    ['Available', 'ready', 'at-minimum'],
    ['Ready', 'ready', 'admitted'],
    ['Ready', 'running', 'unhealthy'],
    ['Running', 'running', 'at-minimum'],
    ['Running', 'scheduled', 'unhealthy'],
    ['Scheduled', 'scheduled', 'admitted'],
    ['Scheduled', 'pending', 'unhealthy'],
  ] as const)('by the criterion %s, a %s pod is %s', (criterion, state, outcome) => {
    const counts = { readyReplicas: 4, runningReplicas: 3, scheduledReplicas: 4 };
    const { outcomes } = admit(protector([cell('a', 3, [], counts)]), [deletion(pod('x', state), { criterion })]);
    expect(outcomes).toEqual([outcome]);
  });

  it.each<[string, Deletion, boolean]>([
    ['a terminating pod', deletion(terminating('x'), { eviction: true }), true],
    ['an unready pod', deletion(pod('x', 'running')), true],
    ['an unready pod guarded as Running', deletion(pod('x', 'running'), { criterion: 'Running' }), false],
    ['the eviction of an unready pod', deletion(pod('x', 'running'), { eviction: true }), false],
    ['a ready pod', deletion('x'), false],
  ])('%s is harmless or not', (_, given, harmless) => expect(isHarmless(given)).toBe(harmless));

  it('spends the quota once within a batch, and once for a pod reviewed twice', () => {
    const { outcomes, reserved } = admit(
      protector([cell('a', 5)]),
      ['x', 'x', 'y', 'z'].map((uid) => deletion(uid)),
    );
    expect(outcomes).toEqual(['admitted', 'admitted', 'admitted', 'quota-reserved']);
    expect(reserved).toBe(2);
  });

  it('reserves nothing for a dry run, and accounts for a forced deletion that it denies', () => {
    const dry = admit(protector([cell('a', 4)]), [deletion('x', { dryRun: true, forced: true })]);
    expect(dry).toMatchObject({ outcomes: ['admitted'], status: undefined });
    const forced = admit(protector([cell('a', 3)]), [deletion('x', { forced: true })]);
    expect(forced).toMatchObject({ outcomes: ['at-minimum'], reserved: 1 });
  });

  it("takes a pod for available if the aggregator's clock has, though its own is behind", () => {
    const spec = { minReadySeconds: 10 };
    const young = deletion(pod('x', 'ready', {}, time(-5000)));
    const countedAt = (now: number) =>
      protector([cell('a', 3, [], { lastEventTime: countStamp(protector([], spec).spec, now) })], spec);
    expect(admit(countedAt(NOW), [young])).toMatchObject({ outcomes: ['unhealthy'], reserved: 1 });
    expect(admit(countedAt(NOW + 60_000), [young]).outcomes).toEqual(['at-minimum']);
  });

  it('ignores counts taken for another selector, but not for another minimum', () => {
    const cells = [cell('a', 50, [], { lastEventTime: countStamp(protector([]).spec, NOW) })];
    expect(admit(protector(cells, { selector: {} }), [deletion('x')]).outcomes).toEqual(['recounting']);
    expect(admit(protector(cells, { minAvailable: 9 }), [deletion('x')]).outcomes).toEqual(['admitted']);
  });

  it('takes a reservation back, unless another review has come to rely on it', () => {
    const first = admit(protector([cell('a', 4)]), [deletion('x')]);
    const rollbacks = [first.verdicts[0]?.rollback as Rollback];
    expect(admit(first.after, [], rollbacks).reserved).toBe(0);
    const renewed = admit(first.after, [deletion('x')], [], NOW - 60_000);
    expect(renewed.verdicts[0]?.rollback).toBeUndefined();
    expect(admit(renewed.after, [], rollbacks)).toMatchObject({ reserved: 1, status: undefined });
  });

  it('keeps every reservation through compaction, and other cells as they are', () => {
    const other = cell('b', 0, [{ startTime: time(-5) }]);
    let current = protector([other, cell('a', 24)], { admissionHistoryConfig: { compactThreshold: 4 } });
    for (let i = 0; i < 20; i++) current = admit(current, [deletion(`pod-${i}`)]).after;
    expect(current.status?.cells[0]).toBe(other);
    const counters = current.status?.cells[1]?.admissionHistory?.buckets?.map(({ counter }) => counter);
    expect(counters).toEqual([16, undefined, undefined, undefined, undefined]);
    expect(admit(current, [deletion('one-more'), deletion('pod-0')]).outcomes).toEqual(['quota-reserved', 'admitted']);
  });

  it('bounds a compacted bucket, and still weighs all of it', () => {
    const history = new History(undefined);
    for (let i = 0; i < MAX_COMPACTED_UIDS + 10; i++) history.reserve({ uid: `u${i}`, name: 'n' }, NOW * 1000);
    history.compact(0);
    expect(history.buckets.map(({ counter, podUID }) => [counter, podUID?.split(',').length])).toEqual([
      [MAX_COMPACTED_UIDS + 10, MAX_COMPACTED_UIDS],
    ]);
  });
});

describe('aggregation', () => {
  function aggregator(...uids: string[]) {
    const view = new PodView();
    const settlement = new Settlement(WAIT);
    for (const uid of uids) view.update(pod(uid), 0);
    const plan = (given: PodProtector, monotonic = 0, rule: AggregationInput['rule'] = { settlement }) => {
      const result = planAggregation(given, { cell: 'a', view, rule, now: NOW + monotonic, monotonic });
      const { aggregatedAvailableReplicas = 0, estimatedAvailableReplicas = 0 } = result.status?.summary ?? {};
      const reserved = aggregatedAvailableReplicas - estimatedAvailableReplicas;
      return { ...result, counted: aggregatedAvailableReplicas, reserved };
    };
    /** Plans, answers the doubts with a read that is ahead of the cache, and plans again. */
    const withRead = (given: PodProtector, monotonic: number, read: PodRead) => {
      const { doubts } = plan(given, monotonic);
      view.adopt(read, '10', monotonic);
      settlement.resolve(doubts, read);
      return plan(given, monotonic);
    };
    return { view, plan, withRead };
  }

  const read = (...uids: string[]): PodRead => ({
    namespace: 'shop',
    resourceVersion: '20',
    pods: uids.map((uid) => pod(uid)),
    live: new Set(uids),
  });
  const reserving = (...buckets: AdmissionBucket[]) => protector([cell('a', 0, buckets)]);

  it('writes only on a change, and keeps other cells as they are', () => {
    const { plan } = aggregator('x', 'y');
    const other = cell('b', 5, [bucket('z')]);
    const { status } = plan(protector([other]));
    expect(status?.cells[0]).toBe(other);
    expect(status?.summary).toMatchObject({ aggregatedAvailableReplicas: 7, estimatedAvailableReplicas: 6 });
    expect(plan({ ...protector([]), status }, 5000).status).toBeUndefined();
  });

  it('counts by aggregationSelector where there is one', () => {
    const given = protector([], { selector: { matchLabels: { app: 'api' } }, aggregationSelector: {} });
    expect(aggregator('x').plan(given).counted).toBe(1);
  });

  it("releases a reservation on its own pod's deletion, and on no other event", () => {
    const { view, plan } = aggregator('x', 'y', 'z');
    view.update(terminating('y'), 0);
    expect(plan(reserving(bucket('x')))).toMatchObject({ counted: 2, reserved: 1, doubts: [], againInMs: WAIT });
    view.update(terminating('x'), 0);
    expect(plan(reserving(bucket('x')))).toMatchObject({ counted: 1, reserved: 0, outstanding: false });
  });

  it('releases part of a compacted bucket', () => {
    const { view, plan } = aggregator('x', 'y');
    view.remove(pod('x'), true, 0);
    const { status } = plan(reserving({ ...bucket('x,y'), counter: 3 }));
    expect(status?.cells[0]?.admissionHistory?.buckets).toMatchObject([{ podUID: 'y', counter: 2 }]);
  });

  it('takes neither absence nor leaving the cell for a deletion, until a read confirms it', () => {
    const { view, plan, withRead } = aggregator('left');
    view.remove(pod('left'), false, 0);
    const given = reserving(bucket('left'), bucket('new'), bucket('old'));
    expect(plan(given).reserved).toBe(3);
    const outside = { ...read('new'), live: new Set(['new', 'left']) };
    expect(withRead(given, 0, outside)).toMatchObject({ counted: 1, reserved: 2, doubts: [] });
  });

  it('releases an unused reservation after the wait and a read, whatever time it bears', () => {
    const { plan, withRead } = aggregator('x');
    const given = reserving(bucket('x', -86_400_000));
    expect(plan(given).doubts).toEqual([]);
    expect(plan(given, WAIT - 1)).toMatchObject({ reserved: 1, doubts: [], againInMs: 1 });
    expect(plan(given, WAIT).reserved).toBe(1);
    expect(withRead(given, WAIT, read('x'))).toMatchObject({ counted: 1, reserved: 0 });
  });

  it('starts the wait again for a renewed reservation', () => {
    const { plan } = aggregator('x');
    plan(reserving(bucket('x')));
    expect(plan(reserving(bucket('x', 50_000)), WAIT)).toMatchObject({ doubts: [], againInMs: WAIT });
  });

  it('settles buckets that name no pod from a read, and counts from it until the cache is as new', () => {
    const { view, plan, withRead } = aggregator('x', 'y', 'z');
    const given = reserving({ startTime: time(0) }, { startTime: time(0), endTime: time(1), counter: 4 });
    expect(plan(given).reserved).toBe(5);
    expect(withRead(given, WAIT, read('z'))).toMatchObject({ counted: 1, reserved: 0 });
    view.update(pod('x'), WAIT);
    expect(view.catchUp('shop', '19')).toBe(false);
    expect(plan(reserving(), WAIT).counted).toBe(1);
    expect(view.catchUp('shop', '20')).toBe(true);
  });

  it('adopts no read older than the cache, and drops one when versions go back', () => {
    const { view } = aggregator('x');
    expect(view.adopt(read(), '20', 0)).toBe(false);
    expect(view.adopt(read(), '10', 0)).toBe(true);
    expect(view.catchUp('shop', '5')).toBe(true);
    view.update(pod('x'), 0);
    expect(view.isGone('x')).toBe(false);
  });

  it('under a sync time, releases whatever is older', () => {
    const given = reserving(bucket('x', -2000), bucket('y', 0), {
      ...bucket('z', -3000),
      endTime: time(5),
      counter: 2,
    });
    const result = aggregator('x', 'y').plan(given, 0, { syncTime: NOW - 1000 });
    expect(result).toMatchObject({ counted: 2, reserved: 3, outstanding: true });
  });
});

describe('stored forms', () => {
  it('has times with six fractional digits', () => {
    expect(formatMicros(NOW * 1000 + 1002)).toBe('2025-01-01T12:00:00.001002Z');
    expect(parseMicros('2025-01-01T13:00:00.001002+01:00')).toBe(NOW * 1000 + 1002);
    expect(countStamp(protector([]).spec, NOW)).toMatch(/^2025-01-01T12:00:00\.\d{6}\+00:00$/);
  });

  it("prefers a protector's usable settings, and refuses bad defaults", () => {
    const given = protector([], { admissionHistoryConfig: { maxConcurrentLag: 0, compactThreshold: -1 } });
    expect(settingsOf(given, defaultSettings({ maxConcurrentLag: 9, compactThreshold: 7 }))).toEqual({
      maxConcurrentLag: 0,
      compactThreshold: 7,
      aggregationRateMillis: 5000,
    });
    expect(() => defaultSettings({ compactThreshold: 1.5 })).toThrow(/compactThreshold must be a whole number/);
  });
});

describe('finished pods', () => {
  const finished = (phase: string): CountedPod => ({ ...pod('done'), status: { ...pod('done').status, phase } });

  it.for(['Failed', 'Succeeded'])('a ready pod that has %s is in no count, is gone for good, and may go', (phase) => {
    expect(Object.values(countPods([finished(phase)], 0, NOW).counts)).toEqual([0, 0, 0, 0, 0]);
    const view = new PodView();
    view.update(pod('done'), 0);
    view.update(finished(phase), 0);
    expect([view.select('shop', []), view.isGone('done')]).toEqual([[], true]);
    expect(isHarmless(deletion(finished(phase), { eviction: true, criterion: 'Scheduled' }))).toBe(true);
  });
});

describe('admission with a silent cell', () => {
  it.for<[string, CellStatus[], string]>([
    ['admits on the other cells alone', [cell('a', 4), cell('silent', 9)], 'admitted'],
    ['counts it as empty', [cell('a', 3), cell('silent', 9)], 'at-minimum'],
    ['keeps its reservations', [cell('a', 4), cell('silent', 9, [bucket('y')])], 'quota-reserved'],
  ])('%s', ([, cells, outcome]) => {
    const batch = { deletions: [deletion('x')], rollbacks: [] };
    const { verdicts } = planAdmissions(protector(cells), batch, DEFAULTS, NOW, ({ cellID }) => cellID === 'silent');
    expect(verdicts).toMatchObject([{ outcome, ...(outcome !== 'admitted' && { silentCells: ['silent'] }) }]);
  });
});

describe('a deletion that yields', () => {
  const lagLimit = { admissionHistoryConfig: { maxConcurrentLag: 1 } };

  it.for<[string, PodProtector, CountedPod, string]>([
    ['takes a spare pod that is not the last', protector([cell('a', 5)]), pod('x'), 'admitted'],
    ['leaves the last spare pod', protector([cell('a', 4)]), pod('x'), 'yielded'],
    ['does not renew its hold on it', protector([cell('a', 4, [bucket('x')])]), pod('x'), 'yielded'],
    ['leaves the last place under maxConcurrentLag', protector([cell('a', 9)], lagLimit), pod('x'), 'yielded'],
    ['leaves it even if its pod is unhealthy', protector([cell('a', 4)]), pod('x', 'running'), 'yielded'],
    ['goes on for an unhealthy pod when none is spare', protector([cell('a', 3)]), pod('x', 'running'), 'unhealthy'],
  ])('%s', ([, before, target, expected]) => {
    const { verdicts, status } = admit(before, [deletion(target, { eviction: true, yields: true })]);
    expect(verdicts.map(({ outcome, yielded }) => (yielded ? 'yielded' : outcome))).toEqual([expected]);
    expect(status === undefined).toBe(expected === 'yielded');
  });
});

describe('a denial', () => {
  it("names the holders of reservations, from this batch and from other cells, but not the pod's own", () => {
    const named = (name: string) => ({ ...bucket(name), podName: name });
    const { verdicts } = admit(protector([cell('a', 3), cell('b', 2, [named('far')])]), [deletion('x'), deletion('y')]);
    expect(verdicts[1]?.reservedFor).toEqual(['x', 'b/far']);
    const again = admit(protector([cell('a', 3, [named('x'), named('y')])]), [deletion('y')]);
    expect(again.verdicts[0]?.reservedFor).toEqual(['x']);
  });
});

describe('an invalid protector', () => {
  it("loses this cell's counts once, and keeps its reservations and the other cells", () => {
    const before = protector([cell('a', 4, [bucket('x')], { lastEventTime: time(0) }), cell('b', 2)]);
    const status = planInvalid(before, 'a');
    expect(status?.summary).toMatchObject({ aggregatedAvailableReplicas: 2, estimatedAvailableReplicas: 1 });
    expect(status?.cells[0]?.aggregation?.lastEventTime).toBeUndefined();
    expect(planInvalid({ ...before, status }, 'a')).toBeUndefined();
  });
});
