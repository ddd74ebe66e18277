import { keyOf } from '../api/key.ts';
import type { KubeObject } from '../api/object.ts';
import { qualifiedName, type Resource } from '../api/resource.ts';
import { compareVersions } from '../api/resource-version.ts';
import type { Freshness, Informer, WaitOptions } from '../cache/types.ts';
import { checkWaitOptions } from '../cache/waiters.ts';
import type { Kube } from '../client/client.ts';
import { onAbort, Scope } from '../core/abort.ts';
import { every } from '../core/clock.ts';
import { StoppedError, UsageError } from '../core/errors.ts';
import { checkKnown } from '../core/options.ts';
import { checkValue } from '../labels/label.ts';
import type { Grant } from './acquire.ts';
import type { Target } from './guarded-patch.ts';
import { type Claim, HeldClaim } from './held-claim.ts';
import { KeyResolver } from './key-resolver.ts';
import { KeyedClaims } from './keyed-claims.ts';
import { Members } from './members.ts';
import { type ClaimOptions, checkKey, checkPoolOptions, type PoolOptions } from './options.ts';
import { WaitQueue } from './wait-queue.ts';
import { DEFAULT_TIMEOUT_MS, waitScope } from './wait-scope.ts';

/** While the cache is stale, waiting claims ask the server this often. */
const STALE_POLL_MS = 2000;
const STOP_TIMEOUT_MS = 10_000;

/** Hands out objects by adding a label that they lack. Any number of processes may share the objects. */
export class Pool<T extends KubeObject> {
  readonly #target: Target<T>;
  readonly #members: Members<T>;
  readonly #waitQueue: WaitQueue<T>;
  readonly #keyed: KeyedClaims<T>;
  readonly #ttlMs: number | undefined;
  readonly #heldClaims = new Map<string, HeldClaim<T>>();
  readonly #lifetime = new AbortController();
  #started = false;
  #relists = 0;
  #cancelPoll: (() => void) | undefined;
  #stopping: Promise<void> | undefined;

  constructor(kube: Kube, resource: Resource<T>, options: PoolOptions<T>) {
    checkPoolOptions(options);
    this.#target = { kube, resource, label: options.label };
    this.#members = new Members(this.#target, options, () => this.#waitQueue.wake());
    this.#waitQueue = new WaitQueue(this.#target, this.#members, (object) => this.#keyed.notice(object));
    this.#ttlMs = options.ttlMs;
    this.#keyed = new KeyedClaims({
      resolver: new KeyResolver(this.#target, this.#members, options.ttlMs),
      waitQueue: this.#waitQueue,
      clock: kube.clock,
      lifetime: this.#lifetime.signal,
      hold: (grant) => this.#trackClaim(grant),
      report: this.#members.report,
    });
    const { informer, freeList } = this.#members;
    const onChange = (object: T): void => {
      freeList.fromCache(object);
      this.#heldClaims.get(keyOf(object))?.review(object);
      this.#keyed.notice(object);
    };
    informer.subscribe({
      onAdd: onChange,
      onUpdate: (_, after) => onChange(after),
      onDelete: (object) => {
        freeList.remove(object);
        this.#heldClaims.get(keyOf(object))?.review(undefined);
        if (this.#members.hidesClaims) this.#keyed.recheck();
      },
    });
    informer.onFreshness((freshness) => this.#onFreshness(freshness));
  }

  /** The cache of the pool's objects, held or free. */
  get informer(): Informer<T> {
    return this.#members.informer;
  }

  /** How many objects this process believes it could claim now. */
  get available(): number {
    return this.#members.freeList.available;
  }

  /** Resolves once the cache is synced, or rejects with the cause. The cache keeps trying until `stop`. */
  async start(options: WaitOptions = {}): Promise<void> {
    this.#lifetime.signal.throwIfAborted();
    this.#started = true;
    await this.#members.factory.start(options);
  }

  /**
   * Claims a free object for `owner`. It returns `undefined` only after a consistent read confirms that nothing is
   * free. It retries through outages for `timeoutMs`, by default a minute.
   */
  tryClaim(owner: string, options: ClaimOptions = {}): Promise<Claim<T> | undefined> {
    return this.#request(owner, false, { ...options, timeoutMs: options.timeoutMs ?? DEFAULT_TIMEOUT_MS });
  }

  /**
   * Waits for a free object and claims it for `owner`. Callers in one process are served in the order of their calls,
   * except that a call with a key joins the queue only once it has found that its key has no claim.
   */
  claim(owner: string, options: ClaimOptions = {}): Promise<Claim<T>> {
    return this.#request(owner, true, options) as Promise<Claim<T>>;
  }

  /**
   * The claim that `key` has, or `undefined` if a consistent read finds none. It takes no free object, so a finalizer
   * can use it to release what a reconcile claimed. It retries through outages for `timeoutMs`, by default a minute.
   */
  async findClaim(key: string, options: WaitOptions = {}): Promise<Claim<T> | undefined> {
    checkKey(key);
    checkWaitOptions(options);
    const limits = { ...options, timeoutMs: options.timeoutMs ?? DEFAULT_TIMEOUT_MS };
    return this.#call(limits, 'looking for the claim of a key', (signal) => this.#keyed.find(key, signal));
  }

  /**
   * Rejects waiting claims and ends renewals. Objects that are held stay claimed. It waits for each claim in flight,
   * and releases the object if that claim succeeded. If this takes more than `timeoutMs` (default: 10 s), it rejects
   * with a ClaimError that names the object.
   */
  async stop({ signal, timeoutMs = STOP_TIMEOUT_MS }: WaitOptions = {}): Promise<void> {
    if (this.#stopping) return this.#stopping.catch(() => {});
    const scope = waitScope(this.#target.kube.clock, { signal, timeoutMs }, () => 'stopping the pool');
    this.#stopping = this.#shutDown(scope.signal).finally(() => scope.dispose());
    return this.#stopping;
  }

  async #shutDown(signal: AbortSignal): Promise<void> {
    const reason = new StoppedError(`the pool of ${qualifiedName(this.#target.resource)} has stopped`);
    this.#lifetime.abort(reason);
    this.#cancelPoll?.();
    for (const claim of this.#heldClaims.values()) claim.end(reason);
    try {
      await Promise.all([this.#waitQueue.stop(reason, signal), this.#members.factory.stop()]);
    } finally {
      this.#members.freeList.reset([]);
    }
  }

  async #request(owner: string, waitsForFree: boolean, options: ClaimOptions): Promise<Claim<T> | undefined> {
    const { resource, label } = this.#target;
    const { key } = options;
    checkValue(label, owner);
    checkKnown('a claim', options, ['key', 'signal', 'timeoutMs']);
    if (key !== undefined) checkKey(key);
    const accept = (grant: Grant<T>): HeldClaim<T> => this.#trackClaim(grant);
    return this.#call(options, `waiting for one of the ${qualifiedName(resource)} to be free`, (signal) =>
      key === undefined
        ? this.#waitQueue.request({ terms: { owner, ttlMs: this.#ttlMs }, waitsForFree, accept }, signal)
        : this.#keyed.claim(owner, key, waitsForFree, signal),
    );
  }

  /** Runs `work` with a signal that aborts with the caller's, at the timeout, or when the pool stops. */
  async #call<Result>(
    options: WaitOptions,
    doing: string,
    work: (signal: AbortSignal) => Promise<Result>,
  ): Promise<Result> {
    this.#lifetime.signal.throwIfAborted();
    if (!this.#started) throw new UsageError('start the pool before claiming from it');
    const limit = waitScope(this.#target.kube.clock, options, () => {
      const trouble = this.#waitQueue.lastFailure?.message ?? this.informer.freshness.reason;
      return trouble ? `${doing}: ${trouble}` : doing;
    });
    const scope = new Scope(limit.signal, this.#lifetime.signal);
    try {
      return await work(scope.signal);
    } finally {
      scope.dispose();
      limit.dispose();
    }
  }

  #trackClaim(grant: Grant<T>): HeldClaim<T> {
    const { object } = grant;
    const key = keyOf(object);
    const held = this.#heldClaims.get(key);
    if (held?.id === grant.record.id && !held.signal.aborted) return held;
    const claim = new HeldClaim(this.#target, grant, (released) => this.#members.learn(object, released));
    held?.review(object);
    this.#heldClaims.set(key, claim);
    onAbort(claim.signal, () => {
      if (this.#heldClaims.get(key) === claim) this.#heldClaims.delete(key);
    });
    // The watch may be ahead of the response, so the cache may already show that this claim has ended.
    const cached = this.informer.get(object);
    if (!cached || compareVersions(cached.metadata.resourceVersion, object.metadata.resourceVersion) > 0) {
      claim.review(cached);
    }
    return claim;
  }

  #onFreshness({ state, relists }: Freshness): void {
    if (state === 'stopped') {
      // The client was closed, or the informer stopped, under a pool that was still running.
      if (!this.#lifetime.signal.aborted) this.stop().catch(this.#members.report);
    } else if (state !== 'synced') {
      this.#cancelPoll ??= every(this.#target.kube.clock, STALE_POLL_MS, () => {
        this.#waitQueue.recheck();
        this.#keyed.recheck();
      });
    } else {
      this.#cancelPoll?.();
      this.#cancelPoll = undefined;
      if (relists === this.#relists) return;
      this.#relists = relists;
      this.#members.freeList.reset(this.informer.list());
      this.#keyed.recheck();
      for (const [key, claim] of this.#heldClaims) claim.review(this.informer.get(key));
    }
  }
}
