// Loaded only when metrics are asked for, since prom-client is slow to import. Names, labels and buckets of metrics
// that do not begin with `kinform_` are those of controller-runtime and client-go.

import { collectDefaultMetrics, Registry } from 'prom-client';
import type { Definition } from '../controller/definition.ts';
import type { LoopObserver } from '../controller/loop.ts';
import { CONVERSION_PATH } from '../webhook/conversions.ts';
import type { WebhookObserver } from '../webhook/webhooks.ts';
import type { Declarations } from './declarations.ts';
import { defineCacheMetrics } from './metrics/caches.ts';
import { defineLeaseMetrics } from './metrics/lease.ts';
import { defineQueueMetrics } from './metrics/queues.ts';
import { ReconcileMetrics } from './metrics/reconciles.ts';
import { RequestMetrics } from './metrics/requests.ts';
import { type Measured, SharedRegistry } from './metrics/shared-registry.ts';
import { WebhookMetrics } from './metrics/webhooks.ts';

export type { Measured };

/** The metrics in one registry. A registry takes each name once, so all of its managers use the same instances. */
interface Instruments {
  readonly shared: SharedRegistry;
  readonly reconciles: ReconcileMetrics;
  readonly requests: RequestMetrics;
  /** Added by the first manager that has webhooks, so that others take none of these names. */
  webhooks?: WebhookMetrics;
}

const inUse = new WeakMap<Registry, Instruments>();

/** One manager's part of a registry. */
export class Metrics {
  readonly registry: Registry;
  readonly observers = new Map<Definition, LoopObserver>();
  #joined: { readonly measured: Measured; readonly instruments: Instruments } | undefined;
  #leave: (() => void) | undefined;

  constructor(registry: Registry | undefined) {
    this.registry = registry ?? new Registry();
    if (!registry) collectDefaultMetrics({ register: this.registry });
  }

  start(measured: Measured): void {
    const instruments = inUse.get(this.registry) ?? register(this.registry);
    inUse.set(this.registry, instruments);
    const { shared, reconciles, requests } = instruments;
    shared.join(measured);
    this.#joined = { measured, instruments };
    const unlisten = requests.follow(measured);
    this.#leave = (): void => {
      unlisten();
      shared.leave(measured);
      if (shared.managers.length > 0) return;
      shared.unregister();
      inUse.delete(this.registry);
    };
    for (const definition of measured.definitions) {
      this.observers.set(definition, reconciles.observer(measured, definition.name));
    }
  }

  /** Undefined before `start`. */
  webhookObserver({ hooks, conversions }: Declarations): WebhookObserver | undefined {
    if (!this.#joined) return undefined;
    const { measured, instruments } = this.#joined;
    instruments.webhooks ??= new WebhookMetrics(instruments.shared);
    const paths = [...hooks.map(({ path }) => path), ...(conversions.resources.length > 0 ? [CONVERSION_PATH] : [])];
    return instruments.webhooks.observer(measured, paths);
  }

  /** Removes the series that no other manager uses. The last manager to stop leaves the registry as it was found. */
  stop(): void {
    this.#leave?.();
    this.#leave = undefined;
  }
}

/** Registers every metric, or none if the registry's owner has taken one of the names. */
function register(registry: Registry): Instruments {
  const shared = new SharedRegistry(registry);
  try {
    const reconciles = new ReconcileMetrics(shared);
    defineQueueMetrics(shared);
    defineCacheMetrics(shared);
    const requests = new RequestMetrics(shared);
    defineLeaseMetrics(shared);
    return { shared, reconciles, requests };
  } catch (error) {
    shared.unregister();
    throw error;
  }
}
