import { Lease } from '../api/builtins.ts';
import type { LeaseSpec } from '../api/generated/coordination.ts';
import type { Kube } from '../client/client.ts';
import { ConflictError, NotFoundError } from '../client/errors.ts';
import type { RequestOptions } from '../client/options.ts';
import type { ElectionSettings } from './options.ts';
import { acquired, expiresAt, microTime, NOTHING_OBSERVED, observe, released, sameTerm } from './record.ts';

/** The requests of an election. Each write names the resourceVersion last seen, so the server picks one winner. */
export class LeaseLock {
  readonly #kube: Kube;
  readonly #settings: ElectionSettings;
  #lease: Lease | undefined;
  #observed = NOTHING_OBSERVED;
  /** The record of our latest acquisition, kept from before it is sent, since its answer may be lost. */
  #ours: LeaseSpec | undefined;
  /** Another live process uses our identity, so a Lease in that name must expire like any other. */
  #hasTwin = false;

  constructor(kube: Kube, settings: ElectionSettings) {
    this.#kube = kube;
    this.#settings = settings;
  }

  get holder(): string | undefined {
    return this.#observed.spec?.holderIdentity || undefined;
  }

  get everSeen(): boolean {
    return this.#observed.spec !== undefined;
  }

  /** The `acquireTime` of our latest acquisition. */
  get acquireTime(): string | undefined {
    return this.#ours?.acquireTime;
  }

  /** The monotonic time from which we may take the Lease. */
  get freeAt(): number {
    if (this.holder === this.#settings.identity && !this.#hasTwin) return -Infinity;
    return expiresAt(this.#observed, this.#settings.leaseDurationMs);
  }

  /** Takes the Lease if it is free. Returns the monotonic time just before the write was sent. */
  async acquire(signal: AbortSignal | undefined): Promise<number | undefined> {
    await this.#read(signal);
    const sentAt = this.#kube.clock.monotonic();
    if (sentAt < this.freeAt) return undefined;
    this.#ours = acquired(this.#observed.spec, this.#settings, this.#kube.clock.now());
    await this.#write(this.#ours, signal);
    return sentAt;
  }

  /** Returns false if the Lease has passed to another. */
  async renew(signal: AbortSignal): Promise<boolean> {
    const ours = this.#ours as LeaseSpec;
    const write = (): Promise<void> =>
      this.#write({ ...(this.#lease?.spec ?? ours), renewTime: microTime(this.#kube.clock.now()) }, signal);
    try {
      await write();
      return true;
    } catch (error) {
      if (!(error instanceof ConflictError || error instanceof NotFoundError)) throw error;
    }
    await this.#read(signal);
    if (this.#lease && !sameTerm(this.#lease.spec, ours)) {
      this.#hasTwin ||= this.holder === this.#settings.identity;
      return false;
    }
    await write();
    return true;
  }

  /** Frees the Lease if it is still ours. A renewal that was cut short may land meanwhile, hence the second try. */
  async release(mayRetry = true): Promise<void> {
    if (!this.#ours) return;
    await this.#read(undefined);
    const spec = this.#lease?.spec;
    try {
      if (spec && sameTerm(spec, this.#ours)) await this.#write(released(spec, this.#kube.clock.now()), undefined);
      this.#ours = undefined;
    } catch (error) {
      if (!(mayRetry && error instanceof ConflictError)) throw error;
      await this.release(false);
    }
  }

  /** Gives up the claim on our last acquisition, so that `release` has nothing to do. */
  abandon(): void {
    this.#ours = undefined;
  }

  async #read(signal: AbortSignal | undefined): Promise<void> {
    const { namespace, name } = this.#settings;
    try {
      this.#see(await this.#kube.get(Lease, { namespace, name }, this.#request(signal)));
    } catch (error) {
      if (!(error instanceof NotFoundError)) throw error;
      this.#see(undefined);
    }
  }

  async #write(spec: LeaseSpec, signal: AbortSignal | undefined): Promise<void> {
    const { namespace, name } = this.#settings;
    const options = this.#request(signal);
    this.#see(
      await (this.#lease
        ? this.#kube.update(Lease, { ...this.#lease, spec }, options)
        : this.#kube.create(Lease, { metadata: { namespace, name }, spec }, options)),
    );
  }

  #see(lease: Lease | undefined): void {
    this.#lease = lease;
    this.#observed = observe(this.#observed, lease && (lease.spec ?? {}), this.#kube.clock.monotonic());
  }

  /** One request that hangs must leave time for another before the renew deadline. */
  #request(signal: AbortSignal | undefined): RequestOptions {
    return { signal, throttle: false, retry: false, timeoutMs: this.#settings.renewDeadlineMs / 2 };
  }
}
