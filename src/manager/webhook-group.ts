// The webhooks' place in a manager's life: they start before the caches, and stop after the controllers.
import { sameResource } from '../api/resource.ts';
import type { Kube } from '../client/client.ts';
import { onAbort, sleep } from '../core/abort.ts';
import { systemClock } from '../core/clock.ts';
import { CONFIGURATIONS } from '../webhook/configurations.ts';
import { unregisterAdmission } from '../webhook/registration.ts';
import type { ServerSettings } from '../webhook/settings.ts';
import { type WebhookObserver, Webhooks } from '../webhook/webhooks.ts';
import type { Declarations } from './declarations.ts';
import { cacheProblems } from './readiness.ts';
import type { Report } from './report.ts';

export interface WebhookGroupSetup {
  readonly kube: Kube;
  readonly settings: ServerSettings;
  readonly declared: Declarations;
  readonly observer: WebhookObserver | undefined;
  readonly report: Report;
  readonly hasSynced: () => boolean;
}

/** A test may have killed its API server by now. */
const UNREGISTER_MS = 5000;

export class WebhookGroup {
  readonly webhooks: Webhooks;
  readonly #setup: WebhookGroupSetup;
  #forgotten: Promise<void> | undefined;

  constructor(setup: WebhookGroupSetup) {
    const { hooks, conversions } = setup.declared;
    this.#setup = setup;
    this.webhooks = new Webhooks({ ...setup, hooks, conversions, onError: setup.report });
  }

  /**
   * Why the Service should not send to this replica yet. The cache of a converted kind does not count, since it cannot
   * sync before the Service sends. Nor does a stale cache: in an outage, that would take every replica out at once.
   */
  get problems(): string[] {
    const { caches, conversions } = this.#setup.declared;
    if (this.webhooks.port === undefined) return ['the webhooks are not being served'];
    if (this.webhooks.hasExpired) return ["the webhooks' certificate has expired"];
    if (this.#setup.hasSynced()) return [];
    const unconverted = caches.filter(
      (cache) => !conversions.resources.some((resource) => sameResource(resource, cache.resource)),
    );
    return cacheProblems(unconverted, Infinity);
  }

  /** `stopping` aborts when the manager begins to shut down. */
  async start(stopping: AbortSignal): Promise<void> {
    const { kube, settings } = this.#setup;
    await this.webhooks.start(stopping);
    // A pod is told to stop at the moment when its Service begins to forget it, so requests still come for a while.
    onAbort(stopping, () => {
      this.webhooks.stopKeepingAlive();
      this.#forgotten = sleep(systemClock, settings.shutdownDelayMs, kube.closed).catch(() => {});
    });
  }

  /** `admin` removes the registration first, so that a test's later requests are not sent to a closed port. */
  async stop(admin: Kube | undefined): Promise<void> {
    const { address } = this.webhooks;
    if (admin && this.webhooks.port !== undefined) {
      await Promise.allSettled(
        Object.values(CONFIGURATIONS).map((resource) =>
          unregisterAdmission(resource, { kube: admin, address, signal: AbortSignal.timeout(UNREGISTER_MS) }),
        ),
      );
    }
    await this.#forgotten;
    await this.webhooks.stop();
  }
}
