import { randomBytes } from 'node:crypto';
import { Event } from '../api/builtins.ts';
import type { KubeObject } from '../api/object.ts';
import type { Resource } from '../api/resource.ts';
import { timestamp } from '../api/time.ts';
import type { Kube } from '../client/client.ts';
import { NotFoundError } from '../client/errors.ts';
import type { Fence } from '../core/abort.ts';
import { toError, UsageError } from '../core/errors.ts';
import { truncate } from '../core/text.ts';
import { Correlator, type Series } from './correlator.ts';

const MAX_WAITING = 1000;
const MAX_MESSAGE_LENGTH = 1024;
/** Events must not hold up a shutdown, and the handover of the Lease with it. */
const FLUSH_MS = 2000;

export interface EventInput {
  /** Default: `Normal`. */
  readonly type?: 'Normal' | 'Warning' | undefined;
  /** One CamelCase word. */
  readonly reason: string;
  readonly message: string;
}

/** The object that an Event is about. */
interface Subject {
  readonly resource: Resource;
  readonly object: KubeObject;
}

interface Waiting extends Subject {
  readonly type: string;
  readonly reason: string;
}

/** Writes one controller's Events in the background, one at a time. An Event that cannot be written is dropped. */
export class Recorder {
  readonly #kube: Kube;
  readonly #component: string;
  readonly #fence: Fence;
  readonly #report: (error: Error) => void;
  readonly #correlator: Correlator;
  readonly #waiting = new Map<Series, Waiting>();
  #sending: Promise<void> | undefined;
  #failing = false;

  constructor(kube: Kube, component: string, fence: Fence, report: (error: Error) => void) {
    this.#kube = kube;
    this.#component = component;
    this.#fence = fence;
    this.#report = report;
    this.#correlator = new Correlator(kube.clock);
  }

  record(subject: Subject, { type = 'Normal', reason, message }: EventInput): void {
    if (!(['Normal', 'Warning'].includes(type) && reason && typeof message === 'string')) {
      throw new UsageError('an event is { reason, message }, with a type of "Normal" or "Warning" if any');
    }
    const about = subject.object.metadata.uid;
    const series = this.#correlator.observe({ about, type, reason, message: truncate(message, MAX_MESSAGE_LENGTH) });
    if (!series || this.#waiting.size >= MAX_WAITING) return;
    this.#waiting.set(series, { ...subject, type, reason });
    this.#sending ??= this.#sendAll();
  }

  /** Resolves once nothing waits to be written, or after a short while. The fence then drops what is left. */
  flush(): Promise<void> {
    return new Promise((resolve) => {
      const cancel = this.#kube.clock.after(FLUSH_MS, resolve);
      void Promise.resolve(this.#sending).then(resolve).finally(cancel);
    });
  }

  async #sendAll(): Promise<void> {
    for (const [series, waiting] of this.#waiting) {
      this.#waiting.delete(series);
      try {
        await this.#send(series, waiting);
        this.#failing = false;
      } catch (error) {
        // One report for each spell of failures.
        if (!(this.#failing || this.#fence.signal.aborted)) this.#report(toError(error));
        this.#failing = true;
      }
    }
    this.#sending = undefined;
  }

  async #send(series: Series, { resource, object, type, reason }: Waiting): Promise<void> {
    const { namespace, name, uid, resourceVersion } = object.metadata;
    const home = namespace ?? 'default';
    const latest = { message: series.message, count: series.count, lastTimestamp: timestamp(series.lastMs) };
    try {
      if (series.name) return void (await this.#kube.patch(Event, `${home}/${series.name}`, latest, this.#fence));
    } catch (error) {
      // Events expire, by default after an hour.
      if (!(error instanceof NotFoundError)) throw error;
    }
    const stem =
      name
        .toLowerCase()
        .replace(/[^a-z0-9]+/g, '-')
        .slice(0, 200)
        .replace(/^-|-$/g, '') || 'event';
    const event = {
      ...latest,
      metadata: { namespace: home, name: `${stem}.${randomBytes(8).toString('hex')}` },
      involvedObject: { apiVersion: resource.apiVersion, kind: resource.kind, namespace, name, uid, resourceVersion },
      type,
      reason,
      firstTimestamp: timestamp(series.firstMs),
      source: { component: this.#component },
      reportingComponent: this.#component,
    };
    series.name = (await this.#kube.create(Event, event, this.#fence)).metadata.name;
  }
}
