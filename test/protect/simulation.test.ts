import { describe, expect, it } from 'vitest';
import { type Rules, World } from './world.ts';

const SEEDS = Number(process.env.KINFORM_SIMULATION_SEEDS ?? 10_000);
const STEPS = 80;
const SAFE: Rules = { algorithm: 'observed', waitMs: 66_000, skewMs: 60_000 };

function firstBreach(rules: Rules) {
  for (let seed = 1; seed <= SEEDS; seed++) {
    const world = new World(seed, rules);
    world.run(STEPS);
    if (world.breached) return world;
  }
}

describe('the simulated model', () => {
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
    expect(world?.available.length).toBe(Number(world?.minAvailable) - 1);
  });

  it('finds a breach under observed if the wait is shorter than a request may run', () => {
    expect(firstBreach({ ...SAFE, waitMs: 1000 })?.breached).toBe(true);
  });
});
