// The row on how long a key that runs continually stands still when replicas come and go.
import { setTimeout } from 'node:timers/promises';
import { sharedNow } from '../../soak/shared-clock.ts';
import { until } from '../../src/core/until.ts';
import { electionSettings } from '../../src/election/options.ts';
import { type Figure, worst } from '../figures.ts';
import { type Lab, NEVER } from '../lab.ts';
import { deploy, type Replica, Replicas } from '../replicas.ts';

const KEYS = 1000;
const REPLICAS = 4;
const RUN_MS = [250, 750] as const;
const { leaseDurationMs, retryPeriodMs } = electionSettings({ name: 'defaults' }, 'default');

interface Span {
  readonly replica: Replica;
  readonly began: number;
  readonly ended: number;
}

interface Handover {
  /** The longest time for which any key had no run under way. */
  readonly pauseMs: number;
  /** The longest time that one replica took from the first to the last end of a run whose key it gave up. */
  readonly drainMs: number;
}

/** By key, in order, the runs that ended after `since`. One that was cut off by a kill ends at `killedAt`. */
function spansOf(all: readonly Replica[], live: readonly Replica[], since: number, killedAt: number): Span[][] {
  const byKey = new Map<string, Span[]>();
  for (const replica of all) {
    for (const { key, began, ended = live.includes(replica) ? Infinity : killedAt } of replica.runs()) {
      if (ended > since) byKey.set(key, [...(byKey.get(key) ?? []), { replica, began, ended }]);
    }
  }
  return [...byKey.values()].map((spans) => spans.sort((a, b) => a.began - b.began));
}

function handoverOf(keys: readonly Span[][]): Handover {
  let pauseMs = 0;
  const lastEnds = new Map<Replica, number[]>();
  for (const spans of keys) {
    for (const [index, next] of spans.slice(1).entries()) {
      const { replica, ended } = spans[index] as Span;
      pauseMs = Math.max(pauseMs, next.began - ended);
      if (next.replica === replica) continue;
      if (next.began < ended) throw new Error('a key ran in two replicas at once');
      lastEnds.set(replica, [...(lastEnds.get(replica) ?? []), ended]);
    }
  }
  if (lastEnds.size === 0) throw new Error('no key moved');
  return { pauseMs, drainMs: Math.max(...[...lastEnds.values()].map((ends) => Math.max(...ends) - Math.min(...ends))) };
}

/** Resolves once the shards have settled, and every key has begun a run since. */
async function steady(replicas: Replicas): Promise<void> {
  await replicas.balanced();
  const since = sharedNow();
  const haveRun = async (): Promise<boolean> => {
    await setTimeout(RUN_MS[1]);
    const runs = replicas.live.flatMap((replica) => replica.runs()).filter(({ began }) => began > since);
    return new Set(runs.map(({ key }) => key)).size === KEYS;
  };
  await until('every key to run', haveRun, NEVER);
}

/** Makes a change `delayMs` after a heartbeat of the oldest replica, and measures the handover that follows. */
async function measure(replicas: Replicas, delayMs: number, change: () => Promise<void>): Promise<Handover> {
  const since = sharedNow();
  const before = [...replicas.live];
  await replicas.heartbeatOfOldest();
  await setTimeout(delayMs);
  const changedAt = sharedNow();
  await change();
  await steady(replicas);
  const all = [...new Set([...before, ...replicas.live])];
  return handoverOf(spansOf(all, replicas.live, since - RUN_MS[1], changedAt));
}

export async function handover(lab: Lab): Promise<Figure[]> {
  const operator = await deploy(lab, { namespace: 'sharded', fence: true }, KEYS);
  const job = { ...operator, concurrency: KEYS, continualMs: RUN_MS };
  const replicas = new Replicas(lab, await lab.plane.connect(), job);
  await replicas.add(REPLICAS);
  await steady(replicas);
  const trials = { SIGTERM: [] as Handover[], join: [] as Handover[], SIGKILL: [] as Handover[] };
  for (let trial = 0; trial < lab.runs; trial++) {
    // A kill just after a heartbeat is the slowest to be noticed, so the trials begin there and spread over the period.
    const delayMs = (retryPeriodMs * trial) / lab.runs;
    for (const signal of ['SIGTERM', 'SIGKILL'] as const) {
      trials[signal].push(await measure(replicas, delayMs, () => replicas.removeOldest(signal)));
      trials.join.push(await measure(replicas, delayMs, () => replicas.add()));
    }
  }
  await replicas.removeAll();
  const worstOf = (name: string, all: Handover[], bound: string, boundMs: (one: Handover) => number): Figure =>
    worst(
      all.map((one) => ({
        name: `Sharding: a key's pause on ${name}`,
        unit: 'ms',
        ours: one.pauseMs,
        peer: { name: `${bound} plus 2 retry periods`, value: boundMs(one) + 2 * retryPeriodMs },
        target: { atMost: 1 },
      })),
    );
  return [
    worstOf('SIGTERM', trials.SIGTERM, 'the drain', ({ drainMs }) => drainMs),
    worstOf('a join', trials.join, 'the drain', ({ drainMs }) => drainMs),
    worstOf('SIGKILL', trials.SIGKILL, 'the Lease', () => leaseDurationMs),
  ];
}
