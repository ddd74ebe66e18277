// The rows on `.tracks`: policies that select pods, on a replayed server.
import { isDeepStrictEqual } from 'node:util';
import { keyOf } from '../../src/index.ts';
import { type Figure, median, medians, worst } from '../figures.ts';
import type { Lab } from '../lab.ts';
import { type CustomChange, type Replay, withReplay } from '../replay.ts';
import { appOf, cellOf, nameOf, namespaceOf, ownerOf, takeSpecimen } from '../stencil.ts';
import { type Subject, withSubject } from '../subject.ts';
import type { Timing } from '../subjects/meters.ts';
import type { Policy, PolicyCommands, Wiring } from '../subjects/policies.ts';

const PODS = 10_000;
const FEW = 100;
const POLICIES = 500;
const EVENTS = 10_000;
const CHURN_ROUNDS = 10;

/** Each selects the pods of one workload. */
const SELECTORS = {
  ownLabel: (workload: number): string => `component=web,instance=${appOf(workload)}`,
  grid: (workload: number): string => {
    const { row, column } = cellOf(workload);
    return `row=${row},column=${column},tier notin (batch,canary)`;
  },
};

type Shape = keyof typeof SELECTORS;

const SHAPES = Object.keys(SELECTORS) as Shape[];

interface Job {
  readonly wiring: Wiring;
  readonly shape: Shape;
  /** The number of policies. Each selects one workload. */
  readonly keys: number;
  readonly replicas: number;
  /** A run also reads a pod by name, and looks its owner up in an index. */
  readonly threeReads?: boolean;
}

interface Started {
  readonly subject: Subject<PolicyCommands>;
  readonly replay: Replay;
  /** From the start until the controller settled. */
  readonly timing: Timing;
}

const range = (length: number): number[] => Array.from({ length }, (_, at) => at);

function policyOf({ shape, threeReads }: Job, id: number, workload = id): Policy {
  const name = `policy-${appOf(id)}`;
  const also = { pod: nameOf({ workload, id: workload }), owner: ownerOf(workload) };
  return {
    apiVersion: 'example.com/v1',
    kind: 'Policy',
    metadata: { namespace: namespaceOf(0), name, uid: name.padEnd(36, '0'), resourceVersion: '1' },
    spec: { selector: SELECTORS[shape](workload), ...(threeReads && { also }) },
  };
}

async function onGrid(lab: Lab): Promise<Lab> {
  return { ...lab, specimen: await takeSpecimen(lab.plane, { onGrid: true }) };
}

/** Runs `work` on a controller that has settled with the right results. */
function withController<T>(lab: Lab, job: Job, work: (started: Started) => Promise<T>): Promise<T> {
  const custom = range(job.keys).map((id) => policyOf(job, id));
  return withReplay(lab, { pods: PODS, replicas: job.replicas, custom }, (replay) =>
    withSubject<PolicyCommands, T>(lab, 'policies', async (subject) => {
      await subject.call('prepare', replay.kubeconfig, job.wiring, job.threeReads ?? false);
      const started = { subject, replay, timing: await subject.call('start', job.keys) };
      await checkResults(started, job);
      return work(started);
    }),
  );
}

async function checkResults({ subject }: Started, job: Job): Promise<void> {
  const { keys, replicas, threeReads, wiring } = job;
  const results = new Map(await subject.call('results'));
  if (results.size !== keys) throw new Error(`${wiring}: ${results.size} policies of ${keys} have a result`);
  for (const workload of range(keys)) {
    const key = keyOf(policyOf(job, workload));
    const pods = range(replicas).map((replica) => nameOf({ workload, id: workload * replicas + replica }));
    if (!isDeepStrictEqual(results.get(key)?.sort(), threeReads ? [pods, pods, pods].flat() : pods)) {
      throw new Error(`${wiring}: ${key} read the wrong pods: ${results.get(key)}`);
    }
  }
}

/**
 * Updates pods all over the selected workloads, and fails unless each update ran its own key and no other. The queue
 * would merge two updates for one key, so each batch is for different keys and waits for the one before.
 */
async function updatePods({ subject, replay }: Started, job: Job, count: number, batch: number): Promise<Timing> {
  const before = await subject.call('settled');
  await subject.call('startTiming');
  for (let sent = batch; sent <= count; sent += batch) {
    await Promise.all([subject.call('reach', before.all + sent), replay.play({ count: batch, workloads: job.keys })]);
  }
  const timing = await subject.call('stopTiming');
  const after = await subject.call('settled');
  const [all, own] = [after.all - before.all, after.forOwnPod - before.forOwnPod];
  if (all !== count || own !== count)
    throw new Error(`${job.wiring}: ${count} updates caused ${all} runs, ${own} of them rightly`);
  return timing;
}

/** What one event costs when a hundred times as many keys track a selector. */
export async function triggers(plain: Lab): Promise<Figure[]> {
  const lab = await onGrid(plain);
  const figures: Figure[] = [];
  for (const shape of SHAPES) {
    const take = (keys: number) => (): Promise<{ micros: number }> => {
      const job = { wiring: 'tracks', shape, keys, replicas: 1 } as const;
      return withController(lab, job, async (started) => {
        // The larger controller has had 10,000 runs to compile its hot code, so both warm up first.
        await updatePods(started, job, EVENTS, FEW);
        return { micros: ((await updatePods(started, job, EVENTS, FEW)).cpuMs * 1000) / EVENTS };
      });
    };
    const { few, many } = await medians(Math.min(lab.runs, 3), { few: take(FEW), many: take(PODS) });
    figures.push({
      name: 'Tracking: CPU time an event, 10,000 keys',
      unit: 'µs',
      ours: many.micros,
      peer: { name: 'at 100 keys', value: few.micros },
      target: { atMost: 2 },
    });
  }
  return [worst(figures)];
}

/** What tracking costs beside an index and a mapper that are written by hand. */
export async function policies(plain: Lab): Promise<Figure[]> {
  const lab = await onGrid(plain);
  const take = (wiring: Wiring) => (): Promise<Timing> => {
    const job = { wiring, shape: 'ownLabel', keys: POLICIES, replicas: PODS / POLICIES } as const;
    return withController(lab, job, async (started) => {
      await updatePods(started, job, 20, 1);
      return started.timing;
    });
  };
  const all = await medians(lab.runs, {
    mapper: take('mapper'),
    tracks: take('tracks'),
    tracksInformer: take('tracksInformer'),
  });
  const versusMapper = (wiring: keyof typeof all, key: keyof Timing): Omit<Figure, 'name'> => ({
    unit: 'ms',
    ours: all[wiring][key],
    peer: { name: 'with a mapper', value: all.mapper[key] },
    target: { atMost: 1.1 },
  });
  return [
    { name: '500 policies: time to settle', ...versusMapper('tracks', 'ms') },
    { name: '500 policies: CPU time', ...versusMapper('tracks', 'cpuMs') },
    { name: '500 policies, direct reads: time to settle', ...versusMapper('tracksInformer', 'ms') },
    { name: '500 policies, direct reads: CPU time', ...versusMapper('tracksInformer', 'cpuMs') },
  ];
}

/**
 * Half of the keys give way to new ones, and the others change all three reads. A generation's names and labels are
 * its own, so whatever is left behind of an earlier one adds up.
 */
function churnOf(job: Job, from: number, to: number): CustomChange[] {
  return range(job.keys).flatMap((slot): CustomChange[] => {
    const [before, after] = [slot + from * job.keys, slot + to * job.keys];
    if (slot % 2 === 0) return [{ type: 'MODIFIED', object: policyOf(job, slot, after) }];
    return [
      { type: 'DELETED', object: policyOf(job, before) },
      { type: 'ADDED', object: policyOf(job, after) },
    ];
  });
}

/** What the process holds once it has settled, and after each round of churn. */
function heldUnderChurn(lab: Lab, job: Job): Promise<number[]> {
  return withController(lab, job, async (started) => {
    const { subject, replay } = started;
    let { all: runs } = await subject.call('settled');
    const held = [await subject.call('heldBytes')];
    for (const round of range(CHURN_ROUNDS)) {
      // The last round goes back to the first generation, whose pods exist, so that the triggers can be checked.
      const changes = churnOf(job, round, (round + 1) % CHURN_ROUNDS);
      runs += changes.length;
      await Promise.all([subject.call('reach', runs), replay.announce(changes)]);
      held.push(await subject.call('heldBytes'));
    }
    await checkResults(started, job);
    if (job.wiring === 'tracksInformer') await updatePods(started, job, FEW, FEW);
    return held;
  });
}

/** What a key's tracked reads hold: the difference from the same controller with `.reads`. */
export async function tracked(plain: Lab): Promise<Figure[]> {
  const lab = await onGrid(plain);
  const byShape: number[][] = [];
  for (const shape of SHAPES) {
    const job = { shape, keys: PODS, replicas: 1, threeReads: true };
    const without = await heldUnderChurn(lab, { ...job, wiring: 'readsInformer' });
    const held = await heldUnderChurn(lab, { ...job, wiring: 'tracksInformer' });
    byShape.push(held.map((bytes, round) => (bytes - (without[round] as number)) / job.keys));
  }
  const worstOf = (figureOf: (held: number[]) => Figure): Figure => worst(byShape.map(figureOf));
  const each = { unit: 'bytes', target: { atMost: 1000 } } as const;
  return [
    worstOf(([first]) => ({ name: 'Tracking: held a key with three reads', ours: first as number, ...each })),
    worstOf((held) => ({ name: 'Tracking: most held a key under churn', ours: Math.max(...held), ...each })),
    worstOf((held) => ({
      name: 'Tracking: held a key, last 3 rounds of churn',
      unit: 'bytes',
      ours: median(held.slice(-3)),
      peer: { name: 'first 3 rounds', value: median(held.slice(1, 4)) },
      target: { atMost: 1.1 },
    })),
  ];
}
