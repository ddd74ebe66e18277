// A server that has lost etcd answers PING and keeps its watches open, so only a probe tells it from a quiet one.
import { readBytes } from '../body.ts';
import type { HttpRequest, HttpResponse } from './http.ts';

/** Every user may read this. The check that is left out would wait for etcd a second time. */
export const PROBE_PATH = '/readyz?exclude=etcd-readiness';
/** Times are counted in ticks, so that a stalled event loop is not taken for a slow server. */
export const TICK_MS = 500;
/** A request that has no response after this many ticks leads to a probe. */
const SLOW_TICKS = 2;
/**
 * A probe that has no response after this many leads to the search for a better connection. The server's check of etcd
 * takes 2 s to fail, and until then other probes may get its last result, so an earlier search could pick the same server.
 */
const OVERDUE_TICKS = 5;
const PROBE_GAP_TICKS = 2;
/** A request that fails after this many counts against the connection. One that gives up sooner is only impatient. */
const PATIENT_TICKS = 8;
const MAX_TIMEOUTS = 3;
/** While this much arrives in a tick, the probe's answer may just be queued behind it. */
const BUSY_BYTES = 16 * 1024;

/**
 * Whether the answer to a probe says that the server cannot reach etcd. Nothing else counts against it: a server that
 * fails another check may serve well, and a proxy may hide the path.
 */
export async function lostEtcd(response: HttpResponse): Promise<boolean> {
  return /^\[-\]etcd /m.test(String(await readBytes(response)));
}

export interface Monitored {
  /** Resolves with whether the server says that it has lost etcd. */
  probe(signal: AbortSignal): Promise<boolean>;
  bytesRead(): number;
  retire(): void;
  /** Called on each tick while the server seems unable to serve, and once when that ends. */
  onTrouble(troubled: boolean): void;
}

export interface Tracked {
  answered(status: number): void;
  ended(): void;
}

interface Exchange {
  readonly request: HttpRequest;
  readonly fail: (cause: Error) => void;
  readonly startedAt: number;
}

/** Judges the server at the other end of one HTTP/2 connection, and ends the watches that it would leave silent. */
export class Monitor {
  readonly #connection: Monitored;
  readonly #healthTicks: number;
  /** Oldest first. */
  readonly #unanswered = new Set<Exchange>();
  readonly #watches = new Set<Exchange>();
  #now = 0;
  #bytesRead = 0;
  #suspected = false;
  #probe: { readonly controller: AbortController; waited: number } | undefined;
  #probedAt = -PROBE_GAP_TICKS;
  /** Why the last probe failed. */
  #failure: string | undefined;
  /** Timeouts in a row, and when the last one was. */
  #timeouts = { count: 0, at: 0 };

  constructor(connection: Monitored, healthTimeoutMs: number) {
    this.#healthTicks = healthTimeoutMs / TICK_MS;
    this.#connection = connection;
  }

  get troubled(): boolean {
    return this.#failure !== undefined || (this.#probe?.waited ?? 0) >= OVERDUE_TICKS;
  }

  /** Asks for a probe. */
  suspect(): void {
    this.#suspected = true;
  }

  /** `fail` ends the request with a lost connection. */
  track(request: HttpRequest, fail: (cause: Error) => void): Tracked {
    const exchange = { request, fail, startedAt: this.#now };
    this.#unanswered.add(exchange);
    if (request.watch) this.#watches.add(exchange);
    return {
      answered: (status) => {
        this.#unanswered.delete(exchange);
        if (status >= 500) this.suspect();
        if (status === 504) this.#timedOut(exchange);
        else if (status < 500 && !request.watch) this.#timeouts.count = 0;
      },
      ended: () => {
        this.#watches.delete(exchange);
        if (this.#unanswered.delete(exchange) && request.signal.reason?.name === 'TimeoutError')
          this.#timedOut(exchange);
      },
    };
  }

  tick(): void {
    this.#now++;
    const bytesRead = this.#connection.bytesRead();
    const busy = bytesRead - this.#bytesRead >= BUSY_BYTES;
    this.#bytesRead = bytesRead;
    const probe = this.#probe;
    if (!probe && this.#isProbeDue()) this.#startProbe();
    else if (probe && !busy && ++probe.waited >= Math.max(this.#healthTicks, 2 * OVERDUE_TICKS))
      probe.controller.abort();
    if (this.troubled) this.#connection.onTrouble(true);
  }

  /** Ends what can safely be asked again elsewhere: the watches, and the reads that have no response yet. */
  endReads(): void {
    const cause = new Error(this.#failure ?? 'the API server does not answer, and another connection does');
    for (const { request, fail } of new Set([...this.#watches, ...this.#unanswered])) {
      if (request.method === 'GET') fail(cause);
    }
  }

  #isProbeDue(): boolean {
    const since = this.#now - this.#probedAt;
    if (since < PROBE_GAP_TICKS) return false;
    const [oldest] = this.#unanswered;
    const [watch] = this.#watches;
    if (this.#suspected || this.#failure || (oldest && this.#now - oldest.startedAt >= SLOW_TICKS)) return true;
    return watch !== undefined && this.#now - Math.max(this.#probedAt, watch.startedAt) >= this.#healthTicks;
  }

  #startProbe(): void {
    const controller = new AbortController();
    const { signal } = controller;
    this.#probe = { controller, waited: 0 };
    this.#suspected = false;
    this.#connection.probe(signal).then(
      (lost) => this.#probed(lost ? 'the API server cannot reach etcd' : undefined),
      () => this.#probed(signal.aborted ? 'the API server does not answer a health check' : undefined),
    );
  }

  #probed(failure: string | undefined): void {
    this.#probe = undefined;
    this.#probedAt = this.#now;
    this.#failure = failure;
    this.#connection.onTrouble(this.troubled);
    if (failure) this.#endWatches(failure);
  }

  #timedOut({ startedAt }: Exchange): void {
    this.suspect();
    if (this.#now - startedAt < PATIENT_TICKS) return;
    if (this.#probe) {
      // The caller may try again at once, as a leader does, so that try must wait for the probe or a better connection.
      this.#probe.waited = Math.max(this.#probe.waited, OVERDUE_TICKS);
      this.#connection.onTrouble(true);
    }
    // A probe may pass, or be hidden by a proxy, while the server answers nothing else. Concurrent requests count once.
    if (startedAt < this.#timeouts.at) return;
    this.#timeouts = { count: this.#timeouts.count + 1, at: this.#now };
    if (this.#timeouts.count < MAX_TIMEOUTS) return;
    this.#endWatches(`${MAX_TIMEOUTS} requests in a row timed out`);
    this.#connection.retire();
  }

  #endWatches(why: string): void {
    for (const { fail } of [...this.#watches]) fail(new Error(why));
  }
}
