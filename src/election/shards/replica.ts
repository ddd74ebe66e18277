// One replica's side of the sharding protocol, with no I/O and no clock. docs/sharding-protocol.md says why it is safe.
import type { Lease } from '../../api/builtins.ts';
import { partsToTake, quotaOf, shardCount } from './assignment.ts';
import { LeaseObserver } from './lease-observer.ts';
import { MAX_REPLICAS, type ShardSettings } from './options.ts';
import { Pacing } from './pacing.ts';
import { founding, type Heartbeat, heartbeat, type Request, tableChange } from './requests.ts';
import { type Entry, FORMAT_VERSION, GROUP_PREFIX, partOf, shardsOf, type Table, termName } from './table.ts';
import type { Part, ShardView } from './types.ts';

export type ReplicaEvent =
  /** The membership has begun or goes on, and its parts are valid until this monotonic time. */
  | { readonly type: 'renewed'; readonly until: number }
  | {
      readonly type: 'gained';
      readonly terms: readonly string[];
      readonly holder: string;
      readonly acquireTime: string;
    }
  /** The parts should be drained and then released. */
  | { readonly type: 'leaving'; readonly parts: readonly Part[] }
  /** The membership has ended, and every part with it. Each must still be released. */
  | { readonly type: 'lost'; readonly why: string };

/** What to do next: send a request and report its outcome, wait until a monotonic time or a release, or end. */
export type Step = Request | { readonly verb: 'wait'; readonly until: number } | { readonly verb: 'end' };

/** The source of chance, which a simulation seeds. */
export interface Randomness {
  /** From 8 to 32 hexadecimal digits, never the same twice. */
  id(): string;
  /** From 0 up to 1. */
  fraction(): number;
}

interface Holding {
  readonly term: string;
  /** A `released` term is still in the table. A `lost` one belongs to a membership that has ended. */
  state: 'held' | 'leaving' | 'released' | 'lost';
}

/** A replica that has drained stops trying to remove its entry after this many requests without an answer. */
const LEAVE_FAILURES = 2;

const GET: Request = { verb: 'get' };

/** Call `step` for what to do. After a request, call `answered` or `failed` before the next `step`. */
export class Replica {
  readonly #settings: ShardSettings;
  readonly #random: Randomness;
  readonly #observer: LeaseObserver;
  readonly #pacing: Pacing;
  readonly #holdings = new Map<Part, Holding>();
  /** The ids of ended memberships whose entries may still be in the table. */
  readonly #formerIds = new Set<string>();
  #events: ReplicaEvent[] = [];
  #id: string;
  #beats = 0;
  /** `renewedAt` is when the latest write that succeeded was sent. */
  #membership: { readonly group: string; readonly renewedAt: number; readonly beatAt: number } | undefined;
  #sent = { at: -Infinity, asId: undefined as string | undefined };
  #isChanging = false;
  #lostRaces = 0;
  /** The next change waits, and then needs a read of its own. */
  #isBackingOff = false;
  #mayBeListed = false;
  #mustRead = true;
  #failures = 0;
  #retryAt = -Infinity;
  #changeAt = -Infinity;
  #stopping = false;
  #leave: { readonly until: number; failures: number } | undefined;

  constructor(settings: ShardSettings, random: Randomness) {
    this.#settings = settings;
    this.#random = random;
    this.#observer = new LeaseObserver(settings);
    this.#pacing = new Pacing(settings, random.fraction);
    this.#id = random.id();
  }

  get everSeen(): boolean {
    return this.#observer.everSeen;
  }

  /** Whether the table may have an entry that this replica should remove before it ends. */
  get mayBeListed(): boolean {
    return this.#mayBeListed;
  }

  get renewedAt(): number | undefined {
    return this.#membership?.renewedAt;
  }

  /** Why this replica cannot join the group that holds the Lease. */
  get disagreement(): string | undefined {
    const { table, reading } = this.#observer;
    const isFull = table && table.replicas.length >= MAX_REPLICAS && !this.#entryIn(table);
    return isFull ? `the group already has ${MAX_REPLICAS} replicas, which is the limit` : reading.disagreement;
  }

  get view(): ShardView {
    const { table } = this.#observer.reading;
    const { disagreement } = this;
    const plainLeader = (!table && !disagreement && this.#observer.lease?.spec?.holderIdentity) || undefined;
    const entries = table?.replicas ?? [];
    const replicas = entries.map((entry) => ({
      identity: entry.identity,
      shards: shardsOf(entry).sort((a, b) => a - b),
    }));
    const outside = plainLeader ? 'waiting' : 'joining';
    return {
      ...(disagreement ? { state: 'disagrees', disagreement } : { state: this.#membership ? 'member' : outside }),
      leader: plainLeader ?? entries.find(({ terms }) => terms.map(partOf).includes('leader'))?.identity,
      replicas,
      unassigned: replicas.reduce((left, { shards }) => left - shards.length, (table ?? this.#settings).shards),
    };
  }

  /** What has happened since the last call, oldest first. */
  takeEvents(): ReplicaEvent[] {
    const events = this.#events;
    this.#events = [];
    return events;
  }

  /** Asks for every part to be drained. The replica leaves once all are released. */
  stop(): void {
    this.#stopping = true;
    if (this.#isBackingOff) this.#mustRead = true;
    if (this.#lostRaces > 0) this.#endRaces(-Infinity);
    this.#drain(this.#partsIn('held'));
  }

  /** The holder has drained `part`. Call it once for each time that the part was gained. */
  release(part: Part): void {
    const holding = this.#holdings.get(part);
    if (holding?.state === 'lost') this.#holdings.delete(part);
    else if (holding) holding.state = 'released';
  }

  /** Ends the membership, if there is one. It never resumes: the replica joins again under a new id. */
  lose(why: string): void {
    if (!this.#membership) return;
    this.#membership = undefined;
    this.#formerIds.add(this.#id);
    this.#id = this.#random.id();
    this.#mustRead = true;
    for (const [part, holding] of this.#holdings) {
      if (holding.state === 'released') this.#holdings.delete(part);
      else holding.state = 'lost';
    }
    this.#events.push({ type: 'lost', why });
  }

  step(now: number, wallMs: number): Step {
    this.#checkDeadline(now);
    if (this.#hasLeft(now)) return { verb: 'end' };
    if (now < this.#retryAt) return { verb: 'wait', until: this.#retryAt };
    this.#isChanging = false;
    const step = this.#mustRead ? GET : this.#decide(now, wallMs);
    if (step.verb === 'wait') return step;
    this.#sent = { at: now, asId: step.verb === 'get' ? undefined : this.#id };
    this.#mayBeListed ||= step.verb !== 'get';
    return step;
  }

  /** The request succeeded with `lease`, or was a `get` that found none. */
  answered(lease: Lease | undefined, now: number): void {
    this.#checkDeadline(now);
    this.#observer.see(lease, now);
    this.#pacing.answeredAfter(now - this.#sent.at);
    if (this.#isChanging) this.#endRaces(this.#changeAt);
    this.#mustRead = false;
    const { table } = this.#observer;
    const entry = table && this.#entryIn(table);
    if (this.#membership && !(entry && table.group === this.#membership.group)) this.#dropOut();
    else if (entry) {
      if (this.#sent.asId === this.#id) this.#renew(table, now);
      if (this.#membership) this.#follow(table, entry);
    }
    if (this.#sent.asId) this.#failures = 0;
    for (const id of this.#formerIds) if (!table?.replicas.some((other) => other.id === id)) this.#formerIds.delete(id);
    this.#mayBeListed = entry !== undefined || this.#formerIds.size > 0;
  }

  /** `outrun` says that a condition of the write no longer held. After any other failure, it may have landed or may yet. */
  failed(now: number, outrun: boolean): void {
    this.#failures++;
    if (outrun && this.#isChanging) {
      this.#pacing.answeredAfter(now - this.#sent.at);
      const isJoining = !(this.#membership || this.#stopping);
      const races = ++this.#lostRaces;
      this.#isBackingOff = isJoining || races > 1;
      if (this.#isBackingOff) {
        this.#changeAt = now + (isJoining ? this.#pacing.joinRetryMs(races) : this.#pacing.changeRetryMs(races));
        this.#mustRead = this.#changeAt <= this.#sent.at;
        return;
      }
    }
    this.#retryAt = now + this.#pacing.retryMs(this.#failures);
    this.#mustRead = true;
    if (this.#leave && !outrun) this.#leave.failures++;
  }

  #endRaces(changeAt: number): void {
    this.#changeAt = changeAt;
    this.#lostRaces = 0;
    this.#isBackingOff = false;
  }

  #checkDeadline(now: number): void {
    if (this.#membership && now >= this.#membership.renewedAt + this.#settings.renewDeadlineMs) {
      this.lose('it was not renewed in time');
    }
  }

  #hasLeft(now: number): boolean {
    if (!this.#isDrained()) return false;
    this.#leave ??= { until: now + this.#settings.renewDeadlineMs, failures: 0 };
    return !this.#mayBeListed || now >= this.#leave.until || this.#leave.failures >= LEAVE_FAILURES;
  }

  #isDrained(): boolean {
    return this.#stopping && this.#partsIn('released').length === this.#holdings.size;
  }

  #decide(now: number, wallMs: number): Request | Extract<Step, { verb: 'wait' }> {
    const { lease, table, freeAt } = this.#observer;
    const period = this.#settings.retryPeriodMs;
    const readOrWait = (pollMs: number, wakeAt: number): Request | Extract<Step, { verb: 'wait' }> =>
      now >= this.#sent.at + pollMs ? GET : { verb: 'wait', until: Math.min(this.#sent.at + pollMs, wakeAt) };
    if (!(lease && table)) {
      if (this.#stopping) return readOrWait(period, Infinity);
      return now >= freeAt ? this.#found(wallMs) : readOrWait(period, freeAt);
    }
    const entry = this.#entryIn(table);
    const beatAt = entry ? (this.#membership?.beatAt ?? -Infinity) : Infinity;
    const wanted = this.#wantedTable(table, now);
    if (!wanted && this.#lostRaces > 0) this.#endRaces(now);
    const changeAt = this.#leave && !this.#isBackingOff ? -Infinity : this.#changeAt;
    // A change is a heartbeat too, but it can lose a race again and again, and a plain heartbeat cannot.
    if (wanted && now >= changeAt && !(now >= beatAt && this.#failures > 0)) {
      if (this.#isBackingOff && this.#sent.at < changeAt) return GET;
      this.#changeAt = now + this.#pacing.changeGapMs;
      this.#isChanging = true;
      return tableChange(lease, table, wanted, this.#beat(wallMs));
    }
    if (now >= beatAt) return heartbeat(lease, table, this.#beat(wallMs));
    let wakeAt = wanted ? Math.min(beatAt, changeAt) : beatAt;
    for (const { id } of table.replicas) {
      const evictableAt = this.#observer.evictableAt(id);
      if (evictableAt > now) wakeAt = Math.min(wakeAt, evictableAt);
    }
    if (!entry) return readOrWait(period, wakeAt);
    return readOrWait(this.#expectsParts(table, entry) ? this.#pacing.pollMs : Infinity, wakeAt);
  }

  #found(wallMs: number): Request {
    const { shards, leaseDurationMs, fence } = this.#settings;
    const group = GROUP_PREFIX + this.#random.id();
    const replicas = [this.#filled(this.#newEntry(), [], 1)];
    const table = { version: FORMAT_VERSION, group, revision: 1, shards, leaseDurationMs, fence, replicas };
    return founding(this.#observer.lease, table, this.#beat(wallMs), this.#settings);
  }

  /** The table after all that this replica has to change in it, or undefined if there is nothing. */
  #wantedTable(table: Table, now: number): Table | undefined {
    const revision = table.revision + 1;
    const listed = this.#entryIn(table);
    const others = table.replicas
      .filter(({ id }) => id !== this.#id && !this.#mayRemove(id, now))
      .map((other) => (this.#formerIds.has(other.id) && !other.leaving ? { ...other, leaving: true } : other));
    const stays = listed ? !this.#isDrained() : !this.#stopping && others.length < MAX_REPLICAS;
    const own = stays ? this.#filled(listed ? this.#trimmed(listed) : this.#newEntry(), others, revision) : undefined;
    const replicas = own ? [...others, own] : others;
    const same = replicas.length === table.replicas.length && replicas.every((one) => table.replicas.includes(one));
    return same ? undefined : { ...table, revision, replicas };
  }

  /** Our own former entry need not expire: it can go as soon as the work under it has drained. */
  #mayRemove(id: string, now: number): boolean {
    return now >= this.#observer.evictableAt(id) || (this.#formerIds.has(id) && this.#partsIn('lost').length === 0);
  }

  /** The entry without the terms that have been released. It is the same object if nothing changes. */
  #trimmed(entry: Entry): Entry {
    const terms = entry.terms.filter((term) => {
      const holding = this.#holdings.get(partOf(term));
      return holding?.term === term ? holding.state !== 'released' : !this.#stopping;
    });
    const same = terms.length === entry.terms.length && entry.leaving === this.#stopping;
    return same ? entry : { ...entry, terms, leaving: this.#stopping };
  }

  /** The entry with the free parts that it should take. A lost part that is still draining here is not taken again. */
  #filled(entry: Entry, others: readonly Entry[], revision: number): Entry {
    const isDraining = (part: Part): boolean => this.#holdings.get(part)?.state === 'lost';
    const parts = partsToTake(entry, [...others, entry], this.#settings.shards, isDraining);
    if (parts.length === 0) return entry;
    return { ...entry, terms: [...entry.terms, ...parts.map((part) => termName(part, revision))] };
  }

  #expectsParts({ replicas, shards }: Table, entry: Entry): boolean {
    if (entry.leaving) return false;
    const leaderIsLeaving = replicas.some(({ leaving, terms }) => leaving && terms.map(partOf).includes('leader'));
    return leaderIsLeaving || shardCount(entry) < quotaOf(entry, replicas, shards);
  }

  /** Validity counts from when the write was sent, since no other replica can have seen it before then. */
  #renew({ group, replicas }: Table, now: number): void {
    const renewedAt = this.#sent.at;
    const until = renewedAt + this.#settings.renewDeadlineMs;
    if (now >= until) return;
    this.#membership = { group, renewedAt, beatAt: renewedAt + this.#pacing.heartbeatMs(replicas.length) };
    this.#events.push({ type: 'renewed', until });
  }

  #dropOut(): void {
    if (this.#isDrained()) this.#membership = undefined;
    else if (!this.#observer.lease) this.lose('the Lease was deleted');
    else if (this.#observer.table?.group === this.#membership?.group) this.lose('another replica evicted this one');
    else this.lose(this.#observer.reading.disagreement ?? 'the Lease has passed to another holder');
  }

  /** Brings the holdings in line with our entry, and starts to drain any surplus. */
  #follow(table: Table, entry: Entry): void {
    const terms = new Set(entry.terms);
    for (const [part, { term, state }] of this.#holdings) {
      if (state === 'lost' || terms.has(term)) continue;
      if (state !== 'released') {
        this.lose('a part was removed from its entry in the table');
        return;
      }
      this.#holdings.delete(part);
    }
    if (this.#stopping) return;
    const gained = entry.terms.filter((term) => !this.#holdings.has(partOf(term)));
    for (const term of gained) this.#holdings.set(partOf(term), { term, state: 'held' });
    if (gained.length > 0) {
      const acquireTime = this.#observer.lease?.spec?.acquireTime ?? '';
      this.#events.push({ type: 'gained', terms: gained, holder: table.group, acquireTime });
    }
    const held = this.#partsIn('held').filter((part) => part !== 'leader');
    this.#drain(held.slice(quotaOf(entry, table.replicas, table.shards)));
  }

  #drain(parts: readonly Part[]): void {
    for (const part of parts) (this.#holdings.get(part) as Holding).state = 'leaving';
    if (parts.length > 0) this.#events.push({ type: 'leaving', parts });
  }

  #partsIn(state: Holding['state']): Part[] {
    const parts: Part[] = [];
    for (const [part, holding] of this.#holdings) if (holding.state === state) parts.push(part);
    return parts;
  }

  #entryIn(table: Table): Entry | undefined {
    return table.replicas.find(({ id }) => id === this.#id);
  }

  #newEntry(): Entry {
    return { id: this.#id, identity: this.#settings.identity, leaving: false, terms: [] };
  }

  #beat(wallMs: number): Heartbeat {
    return { id: this.#id, count: ++this.#beats, wallMs };
  }
}
