import { describe, expect, it } from 'vitest';
import type { Lease } from '../../api/builtins.ts';
import { countStamp } from './count-stamp.ts';
import { Liveness, livenessLease } from './liveness.ts';
import { formatMicros } from './micro-time.ts';
import type { AdmissionBucket, CellStatus, PodProtector, PodProtectorSpec } from './protector.ts';
import { type ReportInput, reportOn } from './report.ts';
import { statusOf } from './status.ts';

const TIME = { now: Date.UTC(2030, 0, 1), monotonic: 1_000_000 };
const SPEC: PodProtectorSpec = { minAvailable: 3, minReadySeconds: 0, selector: { matchLabels: { app: 'web' } } };
const INVALID = { matchExpressions: [{ key: 'app', operator: 'in', values: ['web'] }] } as never;

const ago = (seconds: number) => formatMicros((TIME.now - seconds * 1000) * 1000);

function cell(cellID: string, available: number, buckets: AdmissionBucket[] = [], total = available): CellStatus {
  const aggregation = { totalReplicas: total, availableReplicas: available, lastEventTime: countStamp(SPEC, 0) };
  return { cellID, aggregation, admissionHistory: { buckets } };
}

/** Leases that last 20 s, and were renewed this many seconds ago. */
function renewed(ages: Record<string, number>) {
  const liveness = new Liveness();
  for (const [cell, seconds] of Object.entries(ages)) {
    const renewal = { namespace: 'ops', identity: 'a', periodMs: 5000, now: TIME.now - seconds * 1000 };
    liveness.observe(livenessLease({ cell, namespaces: undefined, selector: '' }, renewal) as Lease, 'found', TIME);
  }
  return liveness;
}

function report(cells: CellStatus[], spec: Partial<PodProtectorSpec> = {}, input: Partial<ReportInput> = {}) {
  const protector = {
    metadata: { namespace: 'shop', name: 'web' },
    spec: { ...SPEC, ...spec },
    status: statusOf(cells),
  };
  return reportOn(protector as PodProtector, { liveness: renewed({ east: 1, west: 1 }), ...TIME, ...input });
}

describe('the report on a protector', () => {
  it('sums its cells, and lists reservations with the oldest first', () => {
    const east = cell('east', 5, [{ startTime: ago(2), podName: 'web-1' }], 6);
    const west = cell('west', 4, [
      { startTime: ago(90), endTime: ago(60), counter: 2 },
      { startTime: ago(900), counter: 0 },
      { startTime: ago(-5), podName: 'from-a-fast-clock' },
    ]);
    expect(report([east, west])).toMatchObject({
      ...{ total: 10, available: 9, reserved: 4, spare: 2, problems: [] },
      cells: [
        { cell: 'east', liveness: 'alive', lastSeenSeconds: 1, total: 6, available: 5, reserved: 1 },
        { cell: 'west', liveness: 'alive', lastSeenSeconds: 1, total: 4, available: 4, reserved: 3 },
      ],
      reservations: [
        { cell: 'west', pod: null, count: 2, ageSeconds: 90 },
        { cell: 'east', pod: 'web-1', count: 1, ageSeconds: 2 },
        { cell: 'west', pod: 'from-a-fast-clock', count: 1, ageSeconds: 0 },
      ],
    });
  });

  it.each<[string, CellStatus[], Partial<PodProtectorSpec>, Record<string, boolean>]>([
    ['its minimum exactly', [cell('east', 3)], {}, {}],
    ['an invalid selector', [cell('east', 5)], { selector: INVALID }, { 'invalid-selector': true }],
    ['an invalid aggregationSelector', [], { aggregationSelector: INVALID }, { 'invalid-selector': true }],
    ['no status', [], {}, { 'not-counted': true }],
    ['a cell with no counts', [{ cellID: 'east' }], {}, { 'not-counted': true }],
    ['counts for an earlier spec', [cell('east', 5)], { minReadySeconds: 1 }, { 'not-counted': true }],
    ['no pods', [cell('east', 0)], {}, { 'no-pods': true }],
    ['no pods and no minimum', [cell('east', 0)], { minAvailable: 0 }, { 'zero-minimum': false }],
    ['too few pods', [cell('east', 0, [], 3)], {}, { 'below-minimum': false }],
    ['a reservation of 300 s', [cell('east', 5, [{ startTime: ago(300) }])], {}, {}],
    ['an older one', [cell('east', 5, [{ startTime: ago(301) }])], {}, { 'stuck-reservation': false }],
    ['a cell with no Lease', [cell('north', 1)], {}, { 'below-minimum': false, 'silent-cell': true }],
  ])('names what is wrong with %s', (_, cells, spec, problems) => {
    const found = report(cells, spec).problems.map(({ reason, critical }) => [reason, critical]);
    expect(Object.fromEntries(found)).toEqual(problems);
  });

  it('finds no spare pods in a silent cell, though its reservations stand', () => {
    const cells = [cell('east', 6), cell('west', 4, [{ startTime: ago(1) }])];
    const liveness = renewed({ east: 20, west: 21 });
    expect(report(cells, {}, { liveness })).toMatchObject({
      available: 10,
      spare: 2,
      cells: [{ liveness: 'alive' }, { liveness: 'silent', lastSeenSeconds: 21 }],
    });
    expect(report(cells, {}, { liveness, silentAfterMs: 60_000 })).toMatchObject({ spare: 6, problems: [] });
  });

  it('finds no spare pods in counts for an earlier spec, as the webhook does not', () => {
    expect(report([cell('east', 9)], { minReadySeconds: 1 })).toMatchObject({ available: 9, spare: 0 });
  });

  it('calls no cell silent if the Leases could not be read', () => {
    expect(report([cell('east', 5)], {}, { liveness: undefined })).toMatchObject({
      spare: 2,
      cells: [{ liveness: 'unknown', lastSeenSeconds: null }],
      problems: [],
    });
  });
});
