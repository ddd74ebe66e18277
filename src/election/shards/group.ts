import { randomBytes } from 'node:crypto';
import { Lease } from '../../api/builtins.ts';
import { keyOf } from '../../api/key.ts';
import type { Kube } from '../../client/client.ts';
import { AlreadyExistsError, ConflictError, InvalidError, NotFoundError } from '../../client/errors.ts';
import { onAbort } from '../../core/abort.ts';
import { KinformError, UsageError } from '../../core/errors.ts';
import { type Logger, withFields } from '../../core/logger.ts';
import { TermFence } from '../fence/fence.ts';
import { isFatal, LATE_PERIODS } from '../renewal.ts';
import { Term } from '../term.ts';
import { shardOf } from './assignment.ts';
import { type ShardingOptions, type ShardSettings, shardSettings } from './options.ts';
import { PartTerm, type PartTermId } from './part-term.ts';
import { Replica, type ReplicaEvent } from './replica.ts';
import type { Request } from './requests.ts';
import { revisionOf } from './table.ts';
import type { Part, ShardView, ShardWork } from './types.ts';

/** This replica cannot join the group that holds the Lease, so it takes no shards. */
export class ShardDisagreementError extends KinformError {}

/** Divides shards among processes through one Lease. `Replica` decides; this class sends requests and keeps time. */
export class ShardGroup {
  readonly settings: ShardSettings;
  readonly #kube: Kube;
  readonly #logger: Logger;
  readonly #replica: Replica;
  readonly #fence: TermFence | undefined;
  readonly #parts = new Map<Part, PartTerm>();
  readonly #reported = new Set<string>();
  #membership: Term | undefined;
  #inFlight: Promise<unknown> | undefined;
  #proven = false;
  #failure: { readonly error: unknown } | undefined;
  #wake = (): void => {};
  #phase: 'new' | 'running' | 'left' = 'new';

  constructor(kube: Kube, options: ShardingOptions) {
    this.settings = shardSettings(options, kube.namespace);
    this.#kube = kube;
    this.#fence = this.settings.fence ? new TermFence(kube, this.settings) : undefined;
    this.#logger = withFields(kube.logger, { lease: keyOf(this.settings), identity: this.settings.identity });
    this.#replica = new Replica(this.settings, { id: () => randomBytes(8).toString('hex'), fraction: Math.random });
  }

  /** The shard of a key, which is `namespace/name` or `name`. */
  shardOf(key: string): number {
    return shardOf(key, this.settings.shards);
  }

  /** A request that is under way while the renewal is late. Work that waits for it leaves the loop free. It never rejects. */
  get lateRenewal(): Promise<unknown> | undefined {
    const lateAt = (this.#replica.renewedAt ?? Infinity) + LATE_PERIODS * this.settings.retryPeriodMs;
    return this.#inFlight && this.#kube.clock.monotonic() > lateAt ? this.#inFlight : undefined;
  }

  get view(): ShardView {
    const { view } = this.#replica;
    if (this.#phase !== 'left') return view;
    return { state: 'left', leader: view.leader, replicas: view.replicas, unassigned: view.unassigned };
  }

  /** Proves that the fence, if there is one, is in force. `run` does so unless this has. */
  async proveFence(signal: AbortSignal | undefined): Promise<void> {
    await this.#fence?.prove(signal);
    this.#proven = true;
  }

  /**
   * Joins the group, and gives `work` the parts that this replica gains. When `signal` aborts, every part is asked to
   * drain, and each is handed over as it is released. The replica then leaves, and `run` resolves.
   * If `work` throws, or the fence is found not to be in force, it leaves in the same way and then rejects.
   */
  async run(work: ShardWork, { signal }: { readonly signal?: AbortSignal | undefined } = {}): Promise<void> {
    if (this.#phase !== 'new') throw new UsageError('a shard group runs only once; make another');
    this.#phase = 'running';
    const unlisten = onAbort(signal, () => this.#stop(work));
    try {
      if (this.#fence && !this.#proven) {
        await this.proveFence(signal).catch((err) => {
          if (!signal?.aborted) throw err;
        });
      }
      await this.#loop(work, signal);
      if (this.#failure) throw this.#failure.error;
    } finally {
      unlisten();
      this.#phase = 'left';
      this.#membership?.end('this replica has left the group');
    }
  }

  async #loop(work: ShardWork, signal: AbortSignal | undefined): Promise<void> {
    const { clock } = this.#kube;
    for (;;) {
      const step = this.#replica.step(clock.monotonic(), clock.now());
      if (step.verb === 'end') return;
      // The wait begins before `work` is called, so that a release from there ends it.
      const pending = step.verb === 'wait' ? this.#wait(step.until) : this.#exchange(step, signal);
      this.#dispatch(work);
      await pending;
      this.#dispatch(work);
    }
  }

  #stop(work: ShardWork): void {
    this.#replica.stop();
    this.#dispatch(work);
    this.#wake();
  }

  #fail(error: unknown, work: ShardWork): void {
    this.#failure ??= { error };
    this.#stop(work);
  }

  #wait(until: number): Promise<void> {
    const { clock } = this.#kube;
    return new Promise((resolve) => {
      const cancel = clock.after(until - clock.monotonic(), resolve);
      this.#wake = () => {
        cancel();
        resolve();
      };
    });
  }

  /** Sends one request, and tells the replica how it went. */
  async #exchange(request: Request, stop: AbortSignal | undefined): Promise<void> {
    const { clock } = this.#kube;
    // A shutdown cuts a request short only if there is no entry to remove.
    const signal = this.#replica.mayBeListed ? undefined : stop;
    const answer = this.#send(request, signal);
    this.#inFlight = answer.catch(() => {});
    try {
      this.#replica.answered(await answer, clock.monotonic());
    } catch (err) {
      if (signal?.aborted) return;
      if (isFatal(err, this.#replica.everSeen)) throw err;
      const outrun = isOutrun(err);
      if (!outrun) this.#logger.warn({ err }, `cannot ${request.verb} the Lease of the shard group`);
      this.#replica.failed(clock.monotonic(), outrun);
    } finally {
      this.#inFlight = undefined;
    }
  }

  async #send(request: Request, signal: AbortSignal | undefined): Promise<Lease | undefined> {
    const { namespace, name, renewDeadlineMs } = this.settings;
    // One request that hangs must leave time for another before the renew deadline.
    const options = { signal, throttle: false, retry: false, timeoutMs: renewDeadlineMs / 2 };
    switch (request.verb) {
      case 'create': {
        const { annotations, spec } = request;
        return this.#kube.create(Lease, { metadata: { namespace, name, annotations }, spec }, options);
      }
      case 'update':
        return this.#kube.update(Lease, request.lease, options);
      case 'patch':
        return this.#kube.patch(Lease, { namespace, name }, request.operations, options);
      case 'get':
        return this.#kube.get(Lease, { namespace, name }, options).catch((error) => {
          if (error instanceof NotFoundError) return undefined;
          throw error;
        });
    }
  }

  /** Acts on what the replica has decided. */
  #dispatch(work: ShardWork): void {
    const gained = this.#replica.takeEvents().flatMap((event) => this.#apply(event));
    if (gained.length > 0) void this.#offer(gained, work);
    const { disagreement } = this.#replica;
    if (disagreement && !this.#reported.has(disagreement)) {
      this.#reported.add(disagreement);
      const message = `cannot join the shard group of Lease ${keyOf(this.settings)}: ${disagreement}`;
      try {
        work.onError(new ShardDisagreementError(`${message}; this replica takes nothing until that changes`));
      } catch (error) {
        this.#fail(error, work);
      }
    }
  }

  /** Returns the parts that the event brings. */
  #apply(event: ReplicaEvent): PartTerm[] {
    if (event.type === 'gained') {
      const { holder, acquireTime } = event;
      return event.terms.map((part) => this.#hold({ holder, acquireTime, part }));
    }
    if (event.type === 'renewed') this.#renew(event.until);
    else if (event.type === 'leaving') for (const part of event.parts) this.#parts.get(part)?.startDrain();
    else {
      const membership = this.#membership;
      this.#membership = undefined;
      membership?.end(event.why);
      this.#logger.error({ err: membership?.signal.reason }, 'lost its place in the shard group');
    }
    return [];
  }

  #renew(until: number): void {
    if (this.#membership) {
      this.#membership.extend(until);
      return;
    }
    const membership = new Term(this.#kube.clock, keyOf(this.settings), until, 'a member of the shard group');
    this.#membership = membership;
    this.#logger.info({}, 'joined the shard group');
    // The term has a timer and reads the clock in each guard, so it may notice the deadline before the replica does.
    onAbort(membership.signal, () => {
      if (this.#membership !== membership) return;
      this.#replica.lose('it was not renewed in time');
      this.#wake();
    });
  }

  #hold(id: PartTermId): PartTerm {
    const held = new PartTerm(id, this.#membership as Term, this.#fence, () => {
      this.#parts.delete(held.part);
      this.#replica.release(held.part);
      this.#wake();
    });
    this.#parts.set(held.part, held);
    return held;
  }

  /** Heartbeats go on while this waits for the fence. It never rejects. */
  async #offer(parts: readonly PartTerm[], work: ShardWork): Promise<void> {
    // A part that must go before `work` has heard of it has nothing to drain.
    const unlistens = parts.map((part) => onAbort(part.leaving, part.release));
    try {
      if (this.#fence) await accepted(this.#fence, parts);
      for (const unlisten of unlistens) unlisten();
      const kept = parts.filter(isStaying);
      if (kept.length > 0) work.onGained(kept);
    } catch (error) {
      for (const part of parts) part.release();
      this.#fail(error, work);
    }
  }
}

function isStaying({ leaving }: PartTerm): boolean {
  return !leaving.aborted;
}

/** A server that accepts the newest of the terms has seen the end of every term that came before any of them. */
async function accepted(fence: TermFence, parts: readonly PartTerm[]): Promise<void> {
  for (const part of parts.toSorted((a, b) => revisionOf(b.id.part) - revisionOf(a.id.part))) {
    try {
      if (isStaying(part)) return await fence.accepted(part.id, part.leaving);
    } catch (error) {
      if (isStaying(part)) throw error;
    }
  }
}

/** Whether another write came first. The server answers a failed `test` with a 422 that gives no cause. */
function isOutrun(error: unknown): boolean {
  if (error instanceof InvalidError) return !error.status.details?.causes?.length;
  return error instanceof ConflictError || error instanceof AlreadyExistsError;
}
