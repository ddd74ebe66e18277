import { setMaxListeners } from 'node:events';
import { setTimeout } from 'node:timers/promises';
import { InformerFactory, type Kube, Pod } from 'kinform';
import type { ControlPlane } from 'kinform/testing';
import { httpsOptions, registerWebhook } from '../scripts/local-webhook.ts';
import { Relay } from '../scripts/relay.ts';
import { until } from '../src/core/until.ts';
import { Churn, GUARDED_PODS, isAvailable, MINIMUM } from './churn.ts';
import { Dice } from './dice.ts';
import { DEATHS, FAULTS } from './faults.ts';
import { Member } from './member.ts';
import { NAMESPACES, type Usage } from './protocol.ts';
import { checkCaches, checkOperator, checkProtector } from './settled.ts';
import { ShardedGroup } from './sharded/group.ts';
import { OverlapLog } from './witnesses.ts';

const REPLICAS = 3;
const FAULTS_A_ROUND = 4;
const STEP_MS = 400;

export interface SoakOptions {
  readonly seed: string;
  /** Whether the sharded replicas are fenced. */
  readonly fence: boolean;
}

/** Three replicas and a sharded group on one control plane, and rounds of churn and faults for them. */
export class Soak {
  readonly churn: Churn;
  readonly claims = new OverlapLog((uid) => `two claims held ${uid} at once`);
  readonly sharded: ShardedGroup;
  /** Of the first replica, which is never replaced. */
  readonly usage: Usage[] = [];
  readonly counts = { rounds: 0, faults: 0, deaths: 0, restarts: 0 };
  fewestPods = GUARDED_PODS;
  readonly #plane: ControlPlane;
  readonly #kube: Kube;
  readonly #dice: Dice;
  readonly #failed = new AbortController();
  readonly #signal: AbortSignal;
  readonly #members: Member[] = [];
  #relay: Relay | undefined;
  #restarting: Promise<unknown> = Promise.resolve();

  constructor(plane: ControlPlane, kube: Kube, { seed, fence }: SoakOptions, signal: AbortSignal) {
    this.#plane = plane;
    this.#kube = kube;
    this.#dice = new Dice(`faults ${seed}`);
    this.#signal = AbortSignal.any([signal, plane.crashed, this.#failed.signal]);
    // Each fault and each wait of a round listens to it.
    setMaxListeners(50, this.#signal);
    this.churn = new Churn(kube, new Dice(`churn ${seed}`));
    this.sharded = new ShardedGroup({
      plane,
      kube,
      fence,
      dice: new Dice(`shards ${seed}`),
      signal: this.#signal,
      serverIsBack: () => this.#restarting,
      fail: (error) => this.#failed.abort(error),
      always: (check) => this.#always(check),
    });
  }

  /** Rejects as soon as `work` does, or anything that has to hold at every moment does not. */
  #during(work: Promise<unknown>): Promise<unknown> {
    const signal = this.#signal;
    return new Promise((resolve, reject) => {
      const fail = (): void => reject(signal.reason);
      if (signal.aborted) fail();
      signal.addEventListener('abort', fail);
      work.then(resolve, reject).finally(() => signal.removeEventListener('abort', fail));
    });
  }

  async start(logDir: string): Promise<void> {
    await this.churn.setUp();
    const settings = { https: await httpsOptions(this.#plane) };
    const program = new URL('replica.ts', import.meta.url);
    for (let index = 1; index <= REPLICAS; index++) {
      const member = new Member(`replica-${index}`, await this.#plane.proxy(), { program, settings, logDir });
      member.on('crash', (error) => this.#failed.abort(error));
      member.on('holding', ({ uid, claim, at }) => this.#always(() => this.claims.see(uid, claim, at)));
      if (index === 1) member.on('usage', ({ usage }) => this.usage.push(usage));
      this.#members.push(member);
    }
    await this.#during(Promise.all([...this.#members.map((member) => member.start()), this.sharded.start(logDir)]));
    const relay = await Relay.to();
    this.#relay = relay;
    this.#route();
    await registerWebhook(this.#kube, { namespace: NAMESPACES.guarded, relay, ca: this.#plane.ca, timeoutSeconds: 2 });
    await this.#settle();
    await this.#watchBudget();
  }

  /** Churn under faults, then a pause in which everything has to settle. Returns what happened. */
  async round(): Promise<string> {
    for (const member of this.#members) member.tell('claim');
    let striking = true;
    const churning = async (): Promise<void> => {
      while (striking) await Promise.all([this.churn.step(), setTimeout(STEP_MS)]);
    };
    const events: string[] = [];
    const strikes = Promise.all([this.#strike(events), this.sharded.strike(events)]).finally(() => {
      striking = false;
    });
    await this.#during(Promise.all([strikes, churning()]));
    for (const member of this.#members) member.tell('rest');
    await this.#settle();
    for (const { proxy } of this.#members) proxy.requests.length = 0;
    this.counts.rounds++;
    return events.join(', ');
  }

  /** Each replica has to shut down by itself. */
  async finish(): Promise<void> {
    await this.#during(Promise.all([...this.#members.map((member) => member.stop('SIGTERM')), this.sharded.finish()]));
  }

  abandon(): void {
    this.#failed.abort();
    this.#relay?.stop();
    for (const member of this.#members) member.signal('SIGKILL');
    this.sharded.abandon();
  }

  /** Overlapping faults and, by turns, a replica's death or the API server's. */
  async #strike(events: string[]): Promise<void> {
    const dice = this.#dice;
    const pause = (ms: number): Promise<void> => setTimeout(ms, undefined, { signal: this.#signal });
    const faults = Array.from({ length: FAULTS_A_ROUND }, async () => {
      const [name, member] = [dice.pick(Object.keys(FAULTS)), dice.pick(this.#members)];
      const [startMs, lastMs] = [dice.below(5000), 1000 + dice.below(5000)];
      events.push(`${name} at ${member.name}`);
      await pause(startMs);
      await FAULTS[name]?.({ member, last: () => pause(lastMs) });
      this.counts.faults++;
    });
    const [member, signal, atMs] = [dice.pick(this.#members.slice(1)), dice.pick(DEATHS), 1000 + dice.below(4000)];
    if (this.counts.rounds % 3 === 1) {
      events.push('API server restart');
      this.#restarting = pause(atMs).then(() => this.#plane.restart({ signal: this.#signal }));
      await Promise.all([this.#restarting, ...faults]);
      this.counts.restarts++;
      return;
    }
    await pause(atMs);
    events.push(`${signal} to ${member.name}`);
    // A shutdown can only be held to be clean once the server is within reach.
    if (signal === 'SIGTERM') await Promise.all(faults);
    const stopped = member.stop(signal);
    this.#route();
    await Promise.all([stopped, ...faults]);
    await member.start();
    this.#route();
    this.counts.deaths++;
  }

  #route(): void {
    if (this.#relay) this.#relay.targets = this.#members.flatMap(({ webhookPort }) => webhookPort ?? []);
  }

  async #settle(): Promise<void> {
    const kube = this.#kube;
    const isSettled = async (): Promise<boolean> => {
      await setTimeout(200);
      await checkProtector(kube);
      await checkOperator(kube);
      await checkCaches(kube, this.#members);
      return true;
    };
    await Promise.all([until('everything to settle', isSettled, this.#signal), this.sharded.settle()]);
  }

  /** Counts the available pods at each change, on a connection that has no proxy. */
  async #watchBudget(): Promise<void> {
    const factory = new InformerFactory(this.#kube, { namespaces: [NAMESPACES.guarded] });
    const pods = factory.informer(Pod);
    const count = (): void =>
      this.#always(() => {
        this.fewestPods = Math.min(this.fewestPods, pods.list().filter(isAvailable).length);
        if (this.fewestPods < MINIMUM) throw new Error(`only ${this.fewestPods} guarded pods were available`);
      });
    await factory.start({ signal: this.#signal });
    pods.subscribe({ onUpdate: count, onDelete: count });
  }

  #always(check: () => void): void {
    try {
      check();
    } catch (error) {
      this.#failed.abort(error);
    }
  }
}
