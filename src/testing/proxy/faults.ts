import { PROBE_PATH } from '../../client/transport/monitor.ts';
import { checkCount, checkDuration } from '../../core/numbers.ts';

/** A request that reached a proxy. */
export interface ProxiedRequest {
  readonly method: string;
  /** The path and the query. */
  readonly url: string;
  readonly path: string;
  readonly query: Readonly<Record<string, string>>;
  readonly headers: Readonly<Record<string, string | string[] | undefined>>;
  readonly body: string;
  readonly watch: boolean;
  /** Which connection carried it, counting from 1. */
  readonly connection: number;
  /** The status of the answer, once there is one, even if it was dropped. */
  readonly status: number | undefined;
}

/** An answer given in place of the server's. */
export interface ScriptedResponse {
  readonly status: number;
  readonly headers?: Readonly<Record<string, string>> | undefined;
  /** An object is sent as JSON. Default: a Status with this code. */
  readonly body?: string | Uint8Array | object | undefined;
  /** Leave the response open after the body, as a watch that has gone quiet. */
  readonly keepOpen?: boolean | undefined;
}

/** What to do to some requests. Where several faults match one, the oldest applies. */
export interface Fault {
  /**
   * Text that the URL contains, a pattern for it, or a test. Default: every request.
   * A client's own health probes are matched only by `'/readyz'`.
   */
  readonly match?: string | RegExp | ((request: ProxiedRequest) => unknown) | undefined;
  /** How many requests to affect. Default: all, until the fault is removed. */
  readonly times?: number | undefined;
  /** Answer without asking the server. */
  readonly respond?: ScriptedResponse | ((request: ProxiedRequest) => ScriptedResponse) | undefined;
  /** Never answer, and never ask the server. */
  readonly hang?: boolean | undefined;
  /** Let the server act, then break the exchange in place of its answer. */
  readonly dropResponse?: boolean | undefined;
  /** Hold the request for this long first. It goes on even if the client has given up, as one in a network would. */
  readonly delayMs?: number | undefined;
  /** Deliver each piece of the response's body this long after the server sent it, as a watch that lags does. */
  readonly lagMs?: number | undefined;
  /** End the response after this many bytes of its body. */
  readonly cutAfterBytes?: number | undefined;
  /** Send the body in pieces of at most this size. */
  readonly chunkBytes?: number | undefined;
}

export interface InjectedFault {
  /** How many requests it has affected. */
  readonly hits: number;
  remove(): void;
}

/** The faults in force, oldest first. */
export class Faults {
  readonly #active = new Set<{ readonly fault: Fault; hits: number }>();

  add(fault: Fault): InjectedFault {
    checkFault(fault);
    const entry = { fault, hits: 0, remove: (): void => void this.#active.delete(entry) };
    this.#active.add(entry);
    return entry;
  }

  /** The fault for `request`, counted as a hit; an empty one if none matches. */
  take(request: ProxiedRequest): Fault {
    for (const entry of this.#active) {
      if (request.url === PROBE_PATH && entry.fault.match !== request.path) continue;
      if (entry.hits >= (entry.fault.times ?? Infinity) || !matches(entry.fault, request)) continue;
      entry.hits++;
      return entry.fault;
    }
    return {};
  }
}

function matches({ match = '' }: Fault, request: ProxiedRequest): boolean {
  if (typeof match === 'function') return Boolean(match(request));
  return typeof match === 'string' ? request.url.includes(match) : request.url.search(match) >= 0;
}

function checkFault({ times = 0, cutAfterBytes = 0, chunkBytes = 1, delayMs = 0, lagMs = 0 }: Fault): void {
  checkDuration('lagMs', lagMs);
  checkDuration('delayMs', delayMs);
  const counts = [
    ['times', times, 0],
    ['cutAfterBytes', cutAfterBytes, 0],
    ['chunkBytes', chunkBytes, 1],
  ] as const;
  for (const [name, value, least] of counts) {
    if (value !== Infinity) checkCount(name, value, least);
  }
}
