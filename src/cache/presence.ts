// A 404 alone does not show that an optional resource is missing: a proxy's looks the same, and so does the answer to
// a descriptor with the wrong scope. Discovery decides, and any user may read it.
import { qualifiedName, type Resource } from '../api/resource.ts';
import type { Kube } from '../client/client.ts';
import { groupVersions, resourcesIn } from '../client/discovery.ts';
import { NotFoundError } from '../client/errors.ts';
import { abortable, sleep } from '../core/abort.ts';
import { jitter } from '../core/backoff.ts';
import { systemClock } from '../core/clock.ts';

const POLL_MS = 4000;
const TIMEOUT_MS = 15_000;

interface Poll {
  readonly served: Promise<void>;
  readonly stop: AbortController;
  waiting: number;
}

/** Whether the server serves one resource. The watches of all its namespaces share one poll. */
export class Presence {
  readonly #kube: Kube;
  readonly #resource: Resource;
  #poll: Poll | undefined;
  #wasServed = true;

  constructor(kube: Kube, resource: Resource) {
    this.#kube = kube;
    this.#resource = resource;
  }

  /** Rejects if discovery does not answer. */
  async isServed(signal: AbortSignal): Promise<boolean> {
    const served = await isDiscovered(this.#kube, this.#resource, signal);
    if (served !== this.#wasServed) {
      const { version } = this.#resource;
      const message = served ? 'an optional resource is now served' : 'an optional resource is not served';
      this.#kube.logger.info({ resource: qualifiedName(this.#resource), version }, message);
    }
    this.#wasServed = served;
    return served;
  }

  /** Asks every few seconds, however long it takes. Rejects as soon as discovery does not answer. */
  async untilServed(signal: AbortSignal): Promise<void> {
    this.#poll ??= this.#beginPoll();
    const poll = this.#poll;
    poll.waiting++;
    try {
      await abortable(poll.served, signal);
    } finally {
      if (--poll.waiting === 0) {
        poll.stop.abort();
        this.#poll = undefined;
      }
    }
  }

  #beginPoll(): Poll {
    const stop = new AbortController();
    const ask = async (): Promise<void> => {
      do await sleep(systemClock, jitter(POLL_MS), stop.signal);
      while (!(await this.isServed(stop.signal)));
    };
    return { served: ask(), stop, waiting: 0 };
  }
}

async function isDiscovered(kube: Kube, resource: Resource, signal: AbortSignal): Promise<boolean> {
  // A busy client's rate limit must not delay the news.
  const get = <T>(path: string): Promise<T> =>
    kube.request<T>({ path, signal, timeoutMs: TIMEOUT_MS, retry: false, throttle: false });
  // An API server always has its list of groups, so a 404 here is a failure.
  const served = await groupVersions(get);
  if (!served.some(({ group, version }) => group === resource.group && version === resource.version)) return false;
  try {
    return (await resourcesIn(get, resource)).some(({ plural }) => plural === resource.plural);
  } catch (error) {
    // The list of groups follows a deleted CRD a moment later.
    if (error instanceof NotFoundError) return false;
    throw error;
  }
}
