import { describe, expect, it } from 'vitest';
import { type Rules, World } from './world.ts';

const SEEDS = Number(process.env.KINFORM_SIMULATION_SEEDS ?? 10_000);
const STEPS = 80;
const SAFE: Rules = {
  algorithm: 'observed',
  waitMs: 66_000,
  skewMs: 60_000,
  seesPhase: true,
  distrustsSilence: true,
  recountsFirst: true,
  renews: true,
  yields: true,
};

function firstBreach(rules: Rules) {
  for (let seed = 1; seed <= SEEDS; seed++) {
    const world = new World(seed, rules);
    world.run(STEPS);
    if (world.breached) return world;
  }
}

describe('the simulated model', { timeout: 60_000 + SEEDS * 30 }, () => {
  it(`keeps the minimum under observed in ${SEEDS} interleavings, and ends each with exact counts`, () => {
    const reached: Record<string, number> = {};
    for (let seed = 1; seed <= SEEDS; seed++) {
      const world = new World(seed, SAFE);
      world.run(STEPS);
      const { summary, expected } = world.settle();
      const exact =
        summary?.aggregatedAvailableReplicas === expected && summary.estimatedAvailableReplicas === expected;
      if (world.breached || !exact) {
        expect.fail(`seed ${seed} ${world.breached ? 'breached' : 'never settled'}:\n${world.trace.join('\n')}`);
      }
      const tally = { ...world.tally, atMinimum: Number(world.available.length === world.minAvailable) };
      for (const [name, count] of Object.entries(tally)) reached[name] = (reached[name] ?? 0) + Math.sign(count);
    }
    // A model that denied everything would be safe too.
    for (const [name, worlds] of Object.entries(reached)) expect(worlds, name).toBeGreaterThan(SEEDS / 10);
  });

  it("finds the breach under clock, even with true clocks: one pod's event clears another's reservation", () => {
    const world = firstBreach({ ...SAFE, algorithm: 'clock', skewMs: 0 });
    expect(world?.available.length).toBeLessThan(Number(world?.minAvailable));
  });

  it('finds a breach under observed if the wait is shorter than a request may run', () => {
    expect(firstBreach({ ...SAFE, waitMs: 1000 })?.breached).toBe(true);
  });

  it.for([
    ['a finished pod is counted', 'seesPhase'],
    ["a silent cell's count is trusted", 'distrustsSilence'],
    ['a new aggregator shows that it is alive before it has counted', 'recountsFirst'],
    ['the retry of a refused eviction does not renew its reservation', 'renews'],
  ] as const)('finds a breach if %s', ([, rule]) => {
    expect(firstBreach({ ...SAFE, [rule]: false })?.breached).toBe(true);
  });

  it('lets a rollout past a drain that a budget refuses, but only if stalled evictions yield', () => {
    const waits = (rules: Rules) =>
      Array.from({ length: 72 }, (_, seed) => new World(seed, rules).rolloutWaitDuringDrain(seed * 5000, 360_000));
    // At worst it arrives as a turn begins: 20 s of that, and then the wait for a reservation.
    expect(Math.max(...waits(SAFE))).toBeLessThanOrEqual(120_000);
    expect(Math.min(...waits({ ...SAFE, yields: false }))).toBe(Infinity);
  });
});
