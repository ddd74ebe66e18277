// A world in which the protection model runs with no I/O. Every read, write, event and deletion is a step of its
// own, and a seeded generator picks the next one, so anything may be late, lost or overtaken.
import type { Lease } from 'kinform';
import {
  type Deletion,
  isDenied,
  isHarmless,
  planAdmissions,
  type Rollback,
} from '../../src/protect/model/admission.ts';
import { planAggregation } from '../../src/protect/model/aggregation.ts';
import { type CountedPod, isActive, meets } from '../../src/protect/model/health.ts';
import { Liveness, livenessLease } from '../../src/protect/model/liveness.ts';
import { type PodRead, PodView } from '../../src/protect/model/pod-view.ts';
import type { PodProtector, PodProtectorStatus } from '../../src/protect/model/protector.ts';
import { defaultSettings } from '../../src/protect/model/settings.ts';
import { type Doubt, Settlement } from '../../src/protect/model/settlement.ts';
import { StalledDeletions } from '../../src/protect/model/stalled-deletions.ts';

const DEADLINE_MS = 60_000;
const SILENT_AFTER_MS = 30_000;
const DEFAULTS = defaultSettings();
const START = Date.UTC(2025, 0, 1);

export interface Rules {
  algorithm: 'observed' | 'clock';
  /** How long an unused reservation stands. */
  waitMs: number;
  /** The most by which a component's wall clock is wrong. */
  skewMs: number;
  /** The aggregator sees that a pod has finished. */
  seesPhase: boolean;
  /** The webhook counts a silent cell as empty. */
  distrustsSilence: boolean;
  /** A new aggregator shows that it is alive only once it has counted. */
  recountsFirst: boolean;
  /** The retry of an admitted deletion renews its reservation. */
  renews: boolean;
  /** A deletion that is refused later, again and again, gives up the last spare pod. */
  yields: boolean;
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
  state: 'recounting' | 'alive' | 'dead';
}

interface Cell {
  id: string;
  pods: Map<string, CountedPod>;
  changes: { before: CountedPod | undefined; after: CountedPod | undefined }[];
  aggregator: Aggregator;
  /** The last time at which the cell had a running aggregator that had counted. */
  countedAt: number;
}

interface Request extends Deletion {
  deadline: number;
  /** How many batches had been judged before its own. */
  batch: number;
  /** It was let through as the deletion of a pod that is not available. */
  unhealthy?: boolean;
}

/** The cell is the pods that lack this label, as under a pod selector. */
const inCell = (pod: CountedPod | undefined): pod is CountedPod => !!pod && !pod.metadata.labels?.outside;
const isFinished = (pod: CountedPod) => pod.status?.phase === 'Failed';
const isAvailable = (pod: CountedPod) => !pod.metadata.deletionTimestamp && !isFinished(pod) && meets(pod, 'Ready');
const READY = { conditions: [{ type: 'Ready', status: 'True' }] };

export class World {
  readonly tally = {
    deleted: 0,
    denied: 0,
    conflicts: 0,
    compactions: 0,
    reads: 0,
    rollbacks: 0,
    takeovers: 0,
    finished: 0,
    retries: 0,
    silent: 0,
  };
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
  /** Evictions that a budget refused after the webhook had admitted them. Their callers try again. */
  readonly #refused: Request[] = [];
  readonly #liveness = new Liveness();
  readonly #stalled = new StalledDeletions();
  /** The pods that have failed by themselves. */
  readonly #failed = new Set<string>();
  /** For each version of the protector and each cell, the pods that the aggregator had last seen to be available. */
  readonly #believed: Record<string, string[]>[] = [{}];
  /** For each batch, the pods that the webhook had good reason to take for available. */
  readonly #trusted: string[][] = [];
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
    for (let left = this.minAvailable + 1 + this.#below(3); left > 0; left--) {
      this.#create(this.#pick(this.#cells), true);
    }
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
      // In the other worlds no pod fails, so the minimum is checked with no allowance.
      [this.#below(2), (cell) => this.#fail(cell)],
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
    for (const cell of this.#cells) if (cell.aggregator.state === 'dead') this.#takeOver(cell);
    this.#quiesce();
    this.#pass(this.#rules.waitMs);
    this.#quiesce();
    return { summary: this.#versions.at(-1)?.status?.summary, expected: this.available.filter(inCell).length };
  }

  /**
   * A drain asks every 5 s to evict each pod, and a budget refuses each eviction that the webhook admits.
   * From `delayMs` on, a rollout asks as often to delete one pod. Returns how long it waits.
   */
  rolloutWaitDuringDrain(delayMs: number, limitMs: number) {
    // The drain asks for this pod last, so it holds no reservation that the rollout could share.
    const cell = this.#cells.findLast(({ pods }) => pods.size > 0) as Cell;
    const last = [...cell.pods.values()].at(-1) as CountedPod;
    for (let elapsed = -delayMs; elapsed <= limitMs; elapsed += 5000) {
      const evictions = this.#cells.flatMap((each) =>
        [...each.pods.values()].map((pod) => this.#request(each, pod, true)),
      );
      this.#judge(evictions, this.#versions.length - 1);
      this.#quiesce();
      this.#admitted.length = 0;
      if (elapsed >= 0) {
        this.#judge([this.#request(cell, last, false)], this.#versions.length - 1);
        this.#quiesce();
        if (this.#admitted.length > 0) return elapsed;
      }
      this.#pass(5000);
    }
    return Infinity;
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
    for (const cell of this.#cells) this.#renew(cell);
  }

  #arrive() {
    this.#inFlight.splice(this.#below(this.#inFlight.length), 1)[0]?.();
  }

  #mishap(cell: Cell) {
    const kind = this.#below(4);
    if (kind === 0) this.#takeOver(cell);
    else if (kind === 1) cell.aggregator.view.forgetBefore(this.#time);
    else if (kind === 2) this.#kill(cell);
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

  /** The pod keeps its Ready condition, as when its node is deleted. */
  #fail(cell: Cell) {
    const pod = this.#pick([...cell.pods.values()].filter(isAvailable));
    if (!pod) return;
    this.#change(cell, pod.metadata.uid, { ...pod, status: { ...READY, phase: 'Failed' } });
    this.#failed.add(pod.metadata.uid);
    this.trace.push(`${pod.metadata.uid} fails`);
    this.tally.finished++;
  }

  /** No admission can allow for a failure that a live aggregator has yet to report. Every other one must be allowed for. */
  #unforeseen({ batch, unhealthy }: Request) {
    const trusted = new Set(this.#trusted.slice(batch).flat());
    return [...this.#failed].filter((uid) => unhealthy || trusted.has(uid)).length;
  }

  #churn(cell: Cell) {
    const pod = this.#pick([undefined, ...cell.pods.values()]);
    if (!pod) return this.#create(cell, this.#below(2) === 0);
    const { metadata } = pod;
    if (metadata.deletionTimestamp) return this.#change(cell, metadata.uid, undefined);
    if (isFinished(pod)) return;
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
    if (eviction && this.#below(3) === 0) return void this.#refused.push(request);
    const terminating = { ...current, metadata: { ...current.metadata, deletionTimestamp: '2025-01-01T00:00:00Z' } };
    this.#change(cell, pod.metadata.uid, this.#below(2) === 0 ? terminating : undefined);
    this.trace.push(`${pod.metadata.uid} is deleted, leaving ${this.available.length}`);
    this.tally.deleted++;
    this.breached ||= isAvailable(current) && this.available.length + this.#unforeseen(request) < this.minAvailable;
  }

  // The core cluster

  #store(base: number, status: PodProtectorStatus, believed: Record<string, string[]> = {}) {
    if (base !== this.#versions.length - 1) {
      this.tally.conflicts++;
      return false;
    }
    this.#versions.push({ ...(this.#versions[base] as PodProtector), status });
    this.#believed.push({ ...this.#believed[base], ...believed });
    const buckets = status.cells.flatMap((cell) => cell.admissionHistory?.buckets ?? []);
    if (buckets.some(({ counter }) => counter)) this.tally.compactions++;
    const { aggregatedAvailableReplicas: counted } = status.summary;
    this.trace.push(`stored: ${counted} counted, reserved for [${buckets.map(({ podUID }) => podUID)}]`);
    return true;
  }

  // Webhooks. Any number of them may have a write in flight.

  #request(cell: Cell, pod: CountedPod, eviction: boolean, dryRun = false): Request {
    const time = { now: START + this.#time, monotonic: this.#time };
    const yields = this.#rules.yields && this.#stalled.yields({ pod, eviction }, time);
    const timing = { deadline: this.#time + DEADLINE_MS, batch: this.#trusted.length };
    return { cell: cell.id, pod, criterion: 'Available', eviction, dryRun, forced: false, yields, ...timing };
  }

  #review() {
    const requests: Request[] = [];
    for (let left = 1 + this.#below(3); left > 0; left--) {
      const retry = this.#refused.shift();
      const cell = this.#cells.find(({ id }) => id === retry?.cell) ?? this.#pick(this.#cells);
      const pod = retry ? cell.pods.get(retry.pod.metadata.uid) : this.#pick([...cell.pods.values()]);
      if (!pod) continue;
      if (retry) this.tally.retries++;
      const request = this.#request(cell, pod, !!retry || this.#below(2) === 0, this.#below(10) === 0);
      const unrenewed = !this.#rules.renews && this.#isReserved(pod);
      if (!isHarmless(request) && !unrenewed) requests.push(request);
      else if (!request.dryRun) this.#admitted.push(request);
    }
    this.#judge(requests, Math.max(0, this.#versions.length - 1 - this.#pick([0, 0, 0, 1, 3])), true);
  }

  #isReserved({ metadata }: CountedPod) {
    const buckets = this.#versions.at(-1)?.status?.cells.flatMap((cell) => cell.admissionHistory?.buckets ?? []);
    return buckets?.some(({ podUID }) => podUID?.split(',').includes(metadata.uid));
  }

  #judge(requests: Request[], base: number, othersMayDeny = false) {
    const protector = this.#versions[base] as PodProtector;
    const batch = { deletions: requests, rollbacks: this.#rollbacks.splice(0) };
    const time = { now: START + this.#time + this.#skew(), monotonic: this.#time };
    const { verdicts, status } = planAdmissions(
      protector,
      batch,
      DEFAULTS,
      time.now,
      (cell) => this.#rules.distrustsSilence && this.#liveness.silentMs(protector, cell, time) > SILENT_AFTER_MS,
    );
    const heard = this.#cells.filter(({ countedAt }) => this.#time - countedAt <= SILENT_AFTER_MS);
    this.#trusted.push(heard.flatMap(({ id }) => this.#believed[base]?.[id] ?? []));
    if (verdicts.some(({ silentCells }) => silentCells?.length)) this.tally.silent++;
    const answer = () => {
      for (const [index, verdict] of verdicts.entries()) {
        const request = requests[index] as Request;
        if (isDenied(verdict)) this.tally.denied++;
        else if (verdict.rollback && othersMayDeny && this.#below(6) === 0) {
          // Another protector denies it.
          this.#rollbacks.push(verdict.rollback);
          this.tally.rollbacks++;
        } else if (!request.dryRun) {
          this.#admitted.push({ ...request, unhealthy: verdict.outcome === 'unhealthy' });
          this.#stalled.admitted(request, this.#time);
        }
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
    for (const pod of cell.pods.values()) if (inCell(pod)) view.update(this.#asSeen(pod), this.#time);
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
      state: 'recounting',
    };
    this.#renew(cell);
  }

  #kill({ id, aggregator }: Cell) {
    aggregator.state = 'dead';
    this.trace.push(`the aggregator of ${id} dies`);
  }

  #renew(cell: Cell) {
    const { state, skewMs } = cell.aggregator;
    if (state === 'alive') cell.countedAt = this.#time;
    if (state === 'dead' || (state === 'recounting' && this.#rules.recountsFirst)) return;
    const now = START + this.#time;
    const lease = livenessLease(
      { cell: cell.id, namespaces: undefined, selector: '' },
      { namespace: 'kinform', identity: cell.id, periodMs: 5000, now: now + skewMs },
    );
    this.#liveness.observe(lease as Lease, 'watched', { now, monotonic: this.#time });
  }

  #asSeen(pod: CountedPod): CountedPod {
    return this.#rules.seesPhase || !isFinished(pod) ? pod : { ...pod, status: READY, spec: { nodeName: 'deleted' } };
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
      if (inCell(after)) aggregator.view.update(this.#asSeen(after), this.#time);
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
    if (aggregator.state === 'dead') return false;
    aggregator.known = Math.max(aggregator.known, this.#versions.length - 1 - this.#pick([0, 0, 1, 2]));
    const base = aggregator.known;
    const { status, doubts } = planAggregation(this.#versions[base] as PodProtector, {
      cell: cell.id,
      view,
      rule: this.#rules.algorithm === 'observed' ? { settlement } : { syncTime },
      now: START + this.#time + skewMs,
      monotonic: this.#time,
    });
    // A pod has a `spec` only if it was seen to fail, and its phase was ignored.
    const believed = view.select('shop', []).filter((pod) => isAvailable(pod) && !pod.spec);
    const recounted = () => {
      if (aggregator.state !== 'recounting') return;
      aggregator.state = 'alive';
      this.#renew(cell);
    };
    const uids = { [cell.id]: believed.map(({ metadata }) => metadata.uid) };
    if (status) this.#inFlight.push(() => this.#store(base, status, uids) && recounted());
    else recounted();
    if (doubts.length > 0 && !aggregator.reading) this.#read(cell, aggregator, doubts);
    return doubts.length > 0;
  }

  /** The server takes the snapshot in one step, and it arrives in another. */
  #read(cell: Cell, aggregator: Aggregator, doubts: readonly Doubt[]) {
    aggregator.reading = true;
    this.tally.reads++;
    this.#inFlight.push(() => {
      const alive = [...cell.pods.values()].map((pod) => this.#asSeen(pod)).filter(isActive);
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
