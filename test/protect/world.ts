// A world in which the protection model runs with no I/O. Every read, write, event and deletion is a step of its
// own, and a seeded generator picks the next one, so anything may be late, lost or overtaken.
import {
  type Deletion,
  isDenied,
  isHarmless,
  planAdmissions,
  type Rollback,
} from '../../src/protect/model/admission.ts';
import { planAggregation } from '../../src/protect/model/aggregation.ts';
import { type CountedPod, meets } from '../../src/protect/model/health.ts';
import { type PodRead, PodView } from '../../src/protect/model/pod-view.ts';
import type { PodProtector, PodProtectorStatus } from '../../src/protect/model/protector.ts';
import { defaultSettings } from '../../src/protect/model/settings.ts';
import { type Doubt, Settlement } from '../../src/protect/model/settlement.ts';

const DEADLINE_MS = 60_000;
const DEFAULTS = defaultSettings();
const START = Date.UTC(2025, 0, 1);

export interface Rules {
  algorithm: 'observed' | 'clock';
  /** How long an unused reservation stands. */
  waitMs: number;
  /** The most by which a component's wall clock is wrong. */
  skewMs: number;
}

interface Aggregator {
  view: PodView;
  settlement: Settlement;
  /** How many of the cell's changes it has seen. */
  cursor: number;
  /** The version of the protector that it has. */
  known: number;
  skewMs: number;
  syncTime: number;
  reading: boolean;
}

interface Cell {
  id: string;
  pods: Map<string, CountedPod>;
  changes: { before: CountedPod | undefined; after: CountedPod | undefined }[];
  aggregator: Aggregator;
}

interface Request extends Deletion {
  deadline: number;
}

/** The cell is the pods that lack this label, as under a pod selector. */
const inCell = (pod: CountedPod | undefined): pod is CountedPod => !!pod && !pod.metadata.labels?.outside;
const isAvailable = (pod: CountedPod) => !pod.metadata.deletionTimestamp && meets(pod, 'Ready');
const READY = { conditions: [{ type: 'Ready', status: 'True' }] };

export class World {
  readonly tally = { deleted: 0, denied: 0, conflicts: 0, compactions: 0, reads: 0, rollbacks: 0, takeovers: 0 };
  readonly trace: string[] = [];
  readonly minAvailable: number;
  breached = false;
  readonly #rules: Rules;
  readonly #cells: Cell[];
  readonly #versions: PodProtector[];
  /** What is on its way through the network. */
  readonly #inFlight: (() => void)[] = [];
  /** Deletions that have been let through. */
  readonly #admitted: Request[] = [];
  readonly #rollbacks: Rollback[] = [];
  #state: number;
  #time = 0;
  #serial = 0;

  constructor(seed: number, rules: Rules) {
    this.#state = seed;
    this.#rules = rules;
    this.minAvailable = 1 + this.#below(3);
    const admissionHistoryConfig = {
      compactThreshold: this.#pick([0, 1, 100]),
      maxConcurrentLag: this.#pick([0, 0, 2]),
    };
    const spec = { minAvailable: this.minAvailable, minReadySeconds: 0, selector: {}, admissionHistoryConfig };
    this.#versions = [{ metadata: { namespace: 'shop', name: 'web', uid: 'p', resourceVersion: '0' }, spec }];
    this.#cells = ['a', 'b'].slice(this.#below(2)).map((id) => ({ id, pods: new Map(), changes: [] }) as never);
    for (let left = this.minAvailable + 1 + this.#below(3); left > 0; left--)
      this.#create(this.#pick(this.#cells), true);
    for (const cell of this.#cells) this.#takeOver(cell);
    this.#quiesce();
  }

  get available() {
    return this.#cells.flatMap(({ pods }) => [...pods.values()].filter(isAvailable));
  }

  run(steps: number) {
    const moves: [weight: number, move: (cell: Cell) => void][] = [
      [3, () => this.#review()],
      [10, () => this.#arrive()],
      [1, () => this.#land()],
      [3, (cell) => this.#reconcile(cell)],
      [1, (cell) => this.#deliver(cell)],
      [1, (cell) => this.#churn(cell)],
      [1, () => this.#pass(this.#pick([2000, 2000, 20_000, 70_000]))],
      [1, (cell) => this.#mishap(cell)],
    ];
    // Each world leans its own way: in one the watch barely moves, in another writes pile up.
    const deck = moves.flatMap(([weight, move]) => Array<typeof move>(weight * (1 + this.#below(3))).fill(move));
    for (let step = 0; step < steps && !this.breached; step++) {
      this.#time++;
      this.#pick(deck)(this.#pick(this.#cells));
    }
    while (this.#admitted.length > 0 && !this.breached) this.#land();
  }

  /** Lets everything arrive and every wait end. Returns the status then, and what it ought to count. */
  settle() {
    this.#quiesce();
    this.#pass(this.#rules.waitMs);
    this.#quiesce();
    return { summary: this.#versions.at(-1)?.status?.summary, expected: this.available.filter(inCell).length };
  }

  #quiesce() {
    const flush = () => {
      while (this.#inFlight.length > 0) this.#arrive();
    };
    flush();
    for (const cell of this.#cells) {
      while (cell.aggregator.cursor < cell.changes.length) this.#deliver(cell);
      for (let doubted = true; doubted; flush()) {
        cell.aggregator.known = this.#versions.length - 1;
        doubted = this.#reconcile(cell);
      }
    }
  }

  #pass(ms: number) {
    this.trace.push(`${ms} ms pass`);
    this.#time += ms;
  }

  #arrive() {
    this.#inFlight.splice(this.#below(this.#inFlight.length), 1)[0]?.();
  }

  #mishap(cell: Cell) {
    const kind = this.#below(3);
    if (kind === 0) this.#takeOver(cell);
    else if (kind === 1) cell.aggregator.view.forgetBefore(this.#time);
    else this.#relist(cell);
  }

  // The worker clusters

  #change(cell: Cell, uid: string, after: CountedPod | undefined) {
    cell.changes.push({ before: cell.pods.get(uid), after });
    if (after) cell.pods.set(uid, after);
    else cell.pods.delete(uid);
  }

  #create(cell: Cell, ready: boolean) {
    const uid = `pod-${this.#serial++}`;
    this.#change(cell, uid, { metadata: { namespace: 'shop', name: uid, uid }, status: ready ? READY : {} });
  }

  /** No pod fails by itself: that is the one loss which no admission can prevent. */
  #churn(cell: Cell) {
    const pod = this.#pick([undefined, ...cell.pods.values()]);
    if (!pod) return this.#create(cell, this.#below(2) === 0);
    const { metadata } = pod;
    if (metadata.deletionTimestamp) return this.#change(cell, metadata.uid, undefined);
    if (!isAvailable(pod)) return this.#change(cell, metadata.uid, { ...pod, status: READY });
    const labels: Record<string, string> = inCell(pod) && this.#below(3) === 0 ? { outside: 'yes' } : {};
    this.#change(cell, metadata.uid, { ...pod, metadata: { ...metadata, labels } });
  }

  #land() {
    const [request] = this.#admitted.splice(this.#below(this.#admitted.length), 1);
    if (!request) return;
    const { cell: id, pod, eviction, deadline } = request;
    const cell = this.#cells.find((cell) => cell.id === id) as Cell;
    const current = cell.pods.get(pod.metadata.uid);
    // A deletion applies to the reviewed version alone, and an eviction to whatever the pod has become.
    if (!current || this.#time > deadline || (!eviction && current !== pod) || this.#below(6) === 0) return;
    const terminating = { ...current, metadata: { ...current.metadata, deletionTimestamp: '2025-01-01T00:00:00Z' } };
    this.#change(cell, pod.metadata.uid, this.#below(2) === 0 ? terminating : undefined);
    this.trace.push(`${pod.metadata.uid} is deleted, leaving ${this.available.length}`);
    this.tally.deleted++;
    this.breached ||= this.available.length < this.minAvailable;
  }

  // The core cluster

  #store(base: number, status: PodProtectorStatus) {
    if (base !== this.#versions.length - 1) {
      this.tally.conflicts++;
      return false;
    }
    this.#versions.push({ ...(this.#versions[base] as PodProtector), status });
    const buckets = status.cells.flatMap((cell) => cell.admissionHistory?.buckets ?? []);
    if (buckets.some(({ counter }) => counter)) this.tally.compactions++;
    const { aggregatedAvailableReplicas: counted } = status.summary;
    this.trace.push(`stored: ${counted} counted, reserved for [${buckets.map(({ podUID }) => podUID)}]`);
    return true;
  }

  // Webhooks. They keep no state, so any number of them may have a write in flight.

  #review() {
    const requests: Request[] = [];
    for (let left = 1 + this.#below(3); left > 0; left--) {
      const cell = this.#pick(this.#cells);
      const pod = this.#pick([...cell.pods.values()]);
      if (!pod) continue;
      const flags = { eviction: this.#below(2) === 0, dryRun: this.#below(10) === 0, forced: false };
      const request = {
        cell: cell.id,
        pod,
        criterion: 'Available' as const,
        ...flags,
        deadline: this.#time + DEADLINE_MS,
      };
      if (!isHarmless(request)) requests.push(request);
      else if (!request.dryRun) this.#admitted.push(request);
    }
    const base = Math.max(0, this.#versions.length - 1 - this.#pick([0, 0, 0, 1, 3]));
    const batch = { deletions: requests, rollbacks: this.#rollbacks.splice(0) };
    const now = START + this.#time + this.#skew();
    const { verdicts, status } = planAdmissions(this.#versions[base] as PodProtector, batch, DEFAULTS, now);
    const answer = () => {
      for (const [index, verdict] of verdicts.entries()) {
        const request = requests[index] as Request;
        if (isDenied(verdict)) this.tally.denied++;
        else if (verdict.rollback && this.#below(6) === 0) {
          // Another protector denies it.
          this.#rollbacks.push(verdict.rollback);
          this.tally.rollbacks++;
        } else if (!request.dryRun) this.#admitted.push(request);
      }
    };
    if (status) this.#inFlight.push(() => this.#store(base, status) && answer());
    else answer();
  }

  // Aggregators

  /** The old leader's writes stay in flight. */
  #takeOver(cell: Cell) {
    const skewMs = this.#skew();
    const view = new PodView();
    for (const pod of cell.pods.values()) if (inCell(pod)) view.update(pod, this.#time);
    this.tally.takeovers += cell.aggregator ? 1 : 0;
    this.trace.push(`${cell.id} has a new aggregator`);
    cell.aggregator = {
      view,
      settlement: new Settlement(this.#rules.waitMs),
      cursor: cell.changes.length,
      known: this.#versions.length - 1,
      skewMs,
      syncTime: 0,
      reading: false,
    };
  }

  #deliver(cell: Cell) {
    const change = cell.changes[cell.aggregator.cursor];
    if (change) this.#observe(cell, [change], cell.aggregator.cursor + 1);
  }

  /** Skips to the present: of each pod, only the first and the last state are seen. */
  #relist(cell: Cell) {
    const merged = new Map<string | undefined, Cell['changes'][number]>();
    for (const { before, after } of cell.changes.slice(cell.aggregator.cursor)) {
      const uid = (before ?? after)?.metadata.uid;
      merged.set(uid, { before: (merged.get(uid) ?? { before }).before, after });
    }
    this.#observe(cell, [...merged.values()], cell.changes.length);
  }

  #observe({ id, aggregator }: Cell, changes: Cell['changes'], cursor: number) {
    for (const { before, after } of changes) {
      if (inCell(after)) aggregator.view.update(after, this.#time);
      else if (inCell(before)) aggregator.view.remove(before, false, this.#time);
      else continue;
      aggregator.syncTime = START + this.#time + aggregator.skewMs;
      this.trace.push(`${id} sees an event of ${(before ?? after)?.metadata.uid}`);
    }
    aggregator.cursor = cursor;
    aggregator.view.catchUp('shop', String(cursor));
  }

  #reconcile(cell: Cell) {
    const { aggregator } = cell;
    const { view, settlement, syncTime, skewMs } = aggregator;
    aggregator.known = Math.max(aggregator.known, this.#versions.length - 1 - this.#pick([0, 0, 1, 2]));
    const base = aggregator.known;
    const { status, doubts } = planAggregation(this.#versions[base] as PodProtector, {
      cell: cell.id,
      view,
      rule: this.#rules.algorithm === 'observed' ? { settlement } : { syncTime },
      now: START + this.#time + skewMs,
      monotonic: this.#time,
    });
    if (status) this.#inFlight.push(() => this.#store(base, status));
    if (doubts.length > 0 && !aggregator.reading) this.#read(cell, aggregator, doubts);
    return doubts.length > 0;
  }

  /** The server takes the snapshot in one step, and it arrives in another. */
  #read(cell: Cell, aggregator: Aggregator, doubts: readonly Doubt[]) {
    aggregator.reading = true;
    this.tally.reads++;
    this.#inFlight.push(() => {
      const alive = [...cell.pods.values()].filter(({ metadata }) => !metadata.deletionTimestamp);
      const read: PodRead = {
        namespace: 'shop',
        resourceVersion: String(cell.changes.length),
        pods: alive.filter(inCell),
        live: new Set(alive.map(({ metadata }) => metadata.uid)),
      };
      this.#inFlight.push(() => {
        aggregator.view.adopt(read, String(aggregator.cursor), this.#time);
        aggregator.settlement.resolve(doubts, read);
        aggregator.reading = false;
      });
    });
  }

  #skew() {
    return this.#pick([-1, 0, 1]) * this.#rules.skewMs;
  }

  #pick<T>(items: readonly T[]) {
    return items[this.#below(items.length)] as T;
  }

  /** Mulberry32. */
  #below(bound: number) {
    this.#state = (this.#state + 0x6d2b79f5) | 0;
    let mixed = Math.imul(this.#state ^ (this.#state >>> 15), this.#state | 1);
    mixed ^= mixed + Math.imul(mixed ^ (mixed >>> 7), mixed | 61);
    return Math.floor((((mixed ^ (mixed >>> 14)) >>> 0) / 2 ** 32) * bound);
  }
}
