import { setTimeout } from 'node:timers/promises';
import { type Informer, InformerFactory, type Kube, Lease, offlineClient } from 'kinform';
import type { ControlPlane } from 'kinform/testing';
import { until } from '../../src/core/until.ts';
import type { Dice } from '../dice.ts';
import { DEATHS, FAULTS } from '../faults.ts';
import { Member } from '../member.ts';
import { LEASE_TIMINGS, NAMESPACES, type Usage } from '../protocol.ts';
import { OverlapLog } from '../witnesses.ts';
import { HeldWrites } from './held-writes.ts';
import { Journal } from './journal.ts';
import { GROUP_LEASE } from './lease.ts';
import { journalOperator, KEYS } from './operator.ts';
import { checkAssignment, checkJournals } from './settled.ts';
import { checkOrder, LateWrites } from './witnesses.ts';

const REPLICAS = { fewest: 2, atFirst: 3, most: 4 };
/** The ways to end a replica's terms. They take turns, so any four rounds have them all. */
const ENDINGS = [...DEATHS, 'freeze', 'partition'] as const;
/** Long enough for a silent replica to be evicted, and for its keys to run elsewhere. */
const SILENCE_MS = 1.5 * LEASE_TIMINGS.leaseDurationMs;
/** How long to wait for a write to hold. None comes while the API server restarts. */
const FIRST_WRITE_MS = 15_000;
const namespace = NAMESPACES.sharded;

export interface GroupSetup {
  readonly plane: ControlPlane;
  readonly kube: Kube;
  readonly dice: Dice;
  readonly fence: boolean;
  readonly signal: AbortSignal;
  /** Resolves once no restart of the API server is under way or due in this round. */
  readonly serverIsBack: () => Promise<unknown>;
  /** Ends the soak. */
  readonly fail: (error: unknown) => void;
  /** Ends the soak if `check` throws. */
  readonly always: (check: () => void) => void;
}

/** The replicas of a sharded operator, the trouble that they meet in each round, and the witnesses of what they do. */
export class ShardedGroup {
  readonly runs = new OverlapLog((key) => `${key} ran in two places at once`);
  readonly lateWrites = new LateWrites();
  /** Of the first replica, which is never ended. */
  readonly usage: Usage[] = [];
  readonly counts = { faults: 0, started: 0, ended: 0, writes: 0, termChanges: 0 };
  readonly #setup: GroupSetup;
  readonly #members: Member[] = [];
  #leases: Informer<Lease> | undefined;
  #turn: number;

  constructor(setup: GroupSetup) {
    this.#setup = setup;
    this.#turn = setup.dice.below(ENDINGS.length);
  }

  async start(logDir: string): Promise<void> {
    const { plane, kube, fence, signal, fail, always } = this.#setup;
    const operator = journalOperator(offlineClient(), { identity: 'none', fence, exclusive: async () => {} });
    const user = await plane.deploy(
      await operator.manifests({ name: 'journals', namespace, image: 'example.com/j:1' }),
    );
    for (let id = 0; id < KEYS; id++) {
      await kube.create(Journal, { metadata: { namespace, name: `journal-${id}` }, stamps: [] });
    }
    const factory = new InformerFactory(kube, { namespaces: [namespace] });
    this.#leases = factory.informer(Lease);
    await factory.start({ signal });
    const program = new URL('replica.ts', import.meta.url);
    for (let index = 1; index <= REPLICAS.most; index++) {
      const member = new Member(`sharded-${index}`, await plane.proxy({ user }), {
        program,
        logDir,
        settings: { fence },
      });
      member.on('crash', fail);
      member.on('running', ({ key, run, at }) => always(() => this.runs.see(key, run, at)));
      if (index === 1) member.on('usage', ({ usage }) => this.usage.push(usage));
      this.#members.push(member);
    }
    await Promise.all(this.#members.slice(0, REPLICAS.atFirst).map((member) => this.#start(member)));
  }

  /** Three things at once, each to another replica: one comes or goes, one's writes are made late, one meets a fault. */
  async strike(events: string[]): Promise<void> {
    const { dice } = this.#setup;
    const live = this.#live;
    const grows = live.length === REPLICAS.fewest || (live.length < REPLICAS.most && dice.below(2) === 0);
    const moving = dice.pick(grows ? this.#members.filter((member) => !live.includes(member)) : live.slice(1));
    const staying = live.filter((member) => member !== moving);
    const ending = ENDINGS[this.#turn++ % ENDINGS.length] as (typeof ENDINGS)[number];
    const late = dice.pick(isDeath(ending) ? staying.slice(1) : staying);
    const [faulty, fault] = [dice.pick(staying.filter((member) => member !== late)), dice.pick(Object.keys(FAULTS))];
    const [removal, moveAtMs, faultAtMs, faultMs] = [
      dice.pick(DEATHS),
      dice.below(5000),
      dice.below(5000),
      1000 + dice.below(5000),
    ];
    events.push(
      grows ? `${moving.name} added` : `${moving.name} removed by ${removal}`,
      `held writes and ${ending} at ${late.name}`,
      `${fault} at ${faulty.name}`,
    );
    await Promise.all([
      this.#pause(moveAtMs).then(() => (grows ? this.#start(moving) : this.#stop(moving, removal))),
      this.#makeWritesLate(late, ending),
      this.#pause(faultAtMs).then(() => this.#fault(faulty, fault, faultMs)),
    ]);
  }

  /** Waits for the group to recover, and then judges the writes that were stored meanwhile. */
  async settle(): Promise<void> {
    const { kube, signal } = this.#setup;
    const isSettled = async (): Promise<boolean> => {
      await setTimeout(200);
      const lease = await kube.get(Lease, GROUP_LEASE);
      checkAssignment(
        lease,
        this.#live.map(({ name, pid }) => `${name}.${pid}`),
      );
      checkJournals(lease, (await kube.list(Journal, { namespace })).items);
      return true;
    };
    await until('the sharded replicas to settle', isSettled, signal);
    await this.#judgeStoredWrites();
    for (const { proxy } of this.#members) proxy.requests.length = 0;
  }

  /** Each replica has to shut down by itself. */
  async finish(): Promise<void> {
    await Promise.all(this.#live.map((member) => member.stop('SIGTERM')));
    await this.#judgeStoredWrites();
  }

  abandon(): void {
    for (const member of this.#members) member.signal('SIGKILL');
  }

  get #live(): Member[] {
    return this.#members.filter(({ pid }) => pid !== undefined);
  }

  /** Removes the stamps that it has judged, but for the last, which the next ones are compared with. */
  async #judgeStoredWrites(): Promise<void> {
    const { kube } = this.#setup;
    for (const journal of (await kube.list(Journal, { namespace })).items) {
      this.counts.termChanges += checkOrder(journal.metadata.name, journal.stamps);
      const removals = journal.stamps.slice(1).map(() => ({ op: 'remove', path: '/stamps/0' }) as const);
      this.counts.writes += removals.length;
      if (removals.length > 0) await kube.patch(Journal, journal, removals);
    }
  }

  /** Holds the replica's writes, and ends its terms while they are held. A replica that dies is replaced. */
  async #makeWritesLate(member: Member, ending: (typeof ENDINGS)[number]): Promise<void> {
    const held = new HeldWrites(member.proxy, () => this.#leases?.get(GROUP_LEASE));
    await Promise.race([held.first, this.#pause(FIRST_WRITE_MS)]);
    // The other keys' writes follow within a run's time.
    await this.#pause(500);
    await (isDeath(ending) ? this.#stop(member, ending) : this.#fault(member, ending, SILENCE_MS));
    await Promise.all([held.end(this.lateWrites), isDeath(ending) && this.#start(member)]);
  }

  async #fault(member: Member, name: string, ms: number): Promise<void> {
    await FAULTS[name]?.({ member, last: () => this.#pause(ms) });
    this.counts.faults++;
  }

  async #start(member: Member): Promise<void> {
    // A server that has just started forbids everything until it has read its roles, which fails a manager's preflight.
    await this.#setup.serverIsBack();
    this.#setup.signal.throwIfAborted();
    await member.start();
    this.counts.started++;
  }

  async #stop(member: Member, signal: (typeof DEATHS)[number]): Promise<void> {
    await member.stop(signal);
    this.counts.ended++;
  }

  #pause(ms: number): Promise<void> {
    return setTimeout(ms, undefined, { signal: this.#setup.signal });
  }
}

function isDeath(ending: string): ending is (typeof DEATHS)[number] {
  return DEATHS.some((death) => death === ending);
}
