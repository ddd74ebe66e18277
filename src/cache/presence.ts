// A 404 alone does not show that an optional resource is missing: a proxy's looks the same, and so does the answer to
// a descriptor with the wrong scope. Discovery decides, and any user may read it.
import { qualifiedName, type Resource } from '../api/resource.ts';
import type { Kube } from '../client/client.ts';
import { groupVersions, resourcesIn } from '../client/discovery.ts';
import { NotFoundError } from '../client/errors.ts';
import { sleep } from '../core/abort.ts';
import { jitter } from '../core/backoff.ts';
import { systemClock } from '../core/clock.ts';
import { SharedTask } from '../core/shared-task.ts';

const POLL_MS = 4000;
const TIMEOUT_MS = 15_000;

/** Whether the server serves one resource. The watches of all its namespaces share each read, and one poll. */
export class Presence {
  readonly #kube: Kube;
  readonly #resource: Resource;
  readonly #read = new SharedTask((signal) => isDiscovered(this.#kube, this.#resource, signal));
  readonly #poll = new SharedTask(async (signal) => {
    do await sleep(systemClock, jitter(POLL_MS), signal);
    while (!(await this.isServed(signal)));
  });
  #wasServed = true;

  constructor(kube: Kube, resource: Resource) {
    this.#kube = kube;
    this.#resource = resource;
  }

  /** Rejects if discovery does not answer. */
  async isServed(signal: AbortSignal): Promise<boolean> {
    const served = await this.#read.join(signal);
    if (served !== this.#wasServed) {
      const { version } = this.#resource;
      const message = served ? 'an optional resource is now served' : 'an optional resource is not served';
      this.#kube.logger.info({ resource: qualifiedName(this.#resource), version }, message);
    }
    this.#wasServed = served;
    return served;
  }

  /** Asks every few seconds, however long it takes. Rejects as soon as discovery does not answer. */
  untilServed(signal: AbortSignal): Promise<void> {
    return this.#poll.join(signal);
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
