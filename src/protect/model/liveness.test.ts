import { describe, expect, it } from 'vitest';
import type { Lease } from '../../api/builtins.ts';
import { type Coverage, Liveness, livenessLease } from './liveness.ts';
import type { PodProtector } from './protector.ts';

const NOW = Date.UTC(2025, 0, 1);
const EAST: Coverage = { cell: 'east', namespaces: undefined, selector: '' };
const WEB = { metadata: { namespace: 'shop', name: 'web', labels: { tier: 'front' } } } as unknown as PodProtector;

const lease = (offsetMs: number, coverage: Partial<Coverage> = {}) =>
  livenessLease(
    { ...EAST, ...coverage },
    { namespace: 'n', identity: 'i', periodMs: 5000, now: NOW + offsetMs },
  ) as Lease;
const at = (ms: number) => ({ now: NOW + ms, monotonic: ms });

describe('the name of a liveness Lease', () => {
  it.for(['east', 'EAST', '東', '-', 'a'.repeat(253), 'a.b_c:'])('is valid for the cell %s', (cell) => {
    expect(lease(0, { cell }).metadata.name).toMatch(/^[a-z0-9][a-z0-9-]{0,61}[a-z0-9]$/);
  });

  it('differs with the cell, the namespaces and the selector, and not with the order of namespaces', () => {
    const coverages = [
      {},
      { cell: 'EAST' },
      { selector: 'a=b' },
      { namespaces: ['a', 'b'] },
      { namespaces: ['b', 'a'] },
    ];
    expect(new Set(coverages.map((coverage) => lease(0, coverage).metadata.name)).size).toBe(4);
  });
});

describe("a cell's silence", () => {
  type Sighting = [how: 'watched' | 'found', renewTimeMs: number, seenAtMs: number];

  it.for<[string, Sighting[], number]>([
    ['runs from the arrival of a watched renewal, whatever its time', [['watched', -3_600_000, 10_000]], 90_000],
    ['runs from the time of a found renewal', [['found', 4000, 10_000]], 96_000],
    ['does not run from the future', [['found', 3_600_000, 10_000]], 90_000],
    [
      'is not ended by the same renewal again',
      [
        ['found', 0, 0],
        ['watched', 0, 50_000],
      ],
      100_000,
    ],
    [
      'is ended by a renewal that bears an earlier time',
      [
        ['found', 0, 0],
        ['watched', -9, 50_000],
      ],
      50_000,
    ],
    [
      'is not lengthened by a renewal',
      [
        ['watched', -3_600_000, 10_000],
        ['found', -3_595_000, 15_000],
      ],
      90_000,
    ],
  ])('%s', ([, sightings, ms]) => {
    const liveness = new Liveness();
    for (const [how, renewTime, seenAt] of sightings) liveness.observe(lease(renewTime), how, at(seenAt));
    expect(liveness.silenceOf('east', WEB, 100_000)).toEqual({ ms, limitMs: 20_000 });
  });

  it.for<[Partial<Coverage>, boolean]>([
    [{ namespaces: ['bank', 'shop'], selector: 'tier=front' }, true],
    [{ cell: 'west' }, false],
    [{ namespaces: ['bank'] }, false],
    [{ selector: 'tier=back' }, false],
    [{ selector: 'not a selector' }, false],
  ])('is known from the Lease of %j: %s', ([coverage, known]) => {
    const liveness = new Liveness();
    liveness.observe(lease(0, coverage), 'watched', at(0));
    expect(liveness.silenceOf('east', WEB, 0) !== undefined).toBe(known);
  });

  it('is not ended by a Lease whose time cannot be read', () => {
    const liveness = new Liveness();
    liveness.observe(lease(0), 'watched', at(0));
    liveness.observe({ ...lease(0), spec: {} }, 'watched', at(9000));
    expect(liveness.silenceOf('east', WEB, 9000)?.ms).toBe(9000);
  });

  it('runs from the last count if there is no Lease, and else from the newest Lease', () => {
    const liveness = new Liveness();
    const aggregation = { totalReplicas: 1, availableReplicas: 1, lastEventTime: new Date(NOW).toISOString() };
    const silentMs = () => liveness.silentMs(WEB, { cellID: 'east', aggregation }, at(60_000));
    expect(silentMs()).toBe(60_000);
    liveness.observe(lease(0, { namespaces: ['shop'] }), 'watched', at(50_000));
    liveness.observe(lease(10_000), 'found', at(55_000));
    expect(silentMs()).toBe(10_000);
  });
});
