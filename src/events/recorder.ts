import { randomBytes } from 'node:crypto';
import { hostname } from 'node:os';
import { Event, EventsV1Event } from '../api/builtins.ts';
import type { Draft, KubeObject } from '../api/object.ts';
import { timestamp } from '../api/time.ts';
import type { Kube } from '../client/client.ts';
import { ForbiddenError, isOutage, NotFoundError } from '../client/errors.ts';
import { toError, UsageError } from '../core/errors.ts';
import { checkKnown } from '../core/options.ts';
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
  /** The object that it is about, with its `apiVersion` and `kind`. Default: the reconciled one. */
  readonly about?: KubeObject | undefined;
}

interface Waiting {
  readonly about: KubeObject;
  readonly type: string;
  readonly reason: string;
  /** How many occurrences this one write stands for. */
  readonly occurrences: number;
}

export interface EventRecorderOptions {
  /** The reporter's name in each Event, such as `example.com/operator`. */
  readonly component: string;
  /** Once it aborts, nothing more is written. */
  readonly signal?: AbortSignal | undefined;
  /** Called before each write, which it stops by throwing, as a leader's guard does. */
  readonly guard?: (() => void) | undefined;
  /** Receives the first error of each spell of failed writes. Default: the client's logger. */
  readonly onError?: ((error: Error) => void) | undefined;
}

/**
 * Writes Events in the background, one at a time. Repeats are merged, and an object gets 25 writes of each type at once
 * and then one in five minutes. An Event that cannot be written is dropped. In a reconcile, use `ctx.event`.
 */
export class EventRecorder {
  readonly #kube: Kube;
  readonly #component: string;
  readonly #writeRight: Pick<EventRecorderOptions, 'signal' | 'guard'>;
  readonly #report: (error: Error) => void;
  readonly #correlator: Correlator;
  readonly #waiting = new Map<Series, Waiting>();
  #sending: Promise<void> | undefined;
  /** The user may create Events in the group events.k8s.io, and not in the core group. */
  #usesEventsGroup = false;
  #failing = false;

  constructor(kube: Kube, options: EventRecorderOptions) {
    checkKnown('an event recorder', options, ['component', 'signal', 'guard', 'onError']);
    const { component, signal, guard, onError } = options;
    if (!component) throw new UsageError('an event recorder needs the name of its `component`');
    this.#kube = kube;
    this.#component = component;
    this.#writeRight = { signal, guard };
    this.#report = onError ?? ((err): void => kube.logger.warn({ err }, 'cannot write an Event'));
    this.#correlator = new Correlator(kube.clock);
  }

  /** `about` must be a stored object with its `apiVersion` and `kind`. */
  record(about: KubeObject | undefined, { type = 'Normal', reason, message }: Omit<EventInput, 'about'>): void {
    if (!(['Normal', 'Warning'].includes(type) && reason && typeof message === 'string')) {
      throw new UsageError('an event is { reason, message }, with a type of "Normal" or "Warning" if any');
    }
    if (!(about?.apiVersion && about.kind && about.metadata?.uid)) {
      throw new UsageError("an event's `about` must be a stored object with its apiVersion and kind");
    }
    const series = this.#correlator.observe({
      about: about.metadata.uid,
      type,
      reason,
      message: truncate(message, MAX_MESSAGE_LENGTH),
    });
    if (!series || this.#waiting.size >= MAX_WAITING) return;
    this.#waiting.set(series, { about, type, reason, occurrences: (this.#waiting.get(series)?.occurrences ?? 0) + 1 });
    this.#sending ??= this.#sendAll();
  }

  /** Resolves once nothing waits to be written, or after a short while. Call it before the signal aborts. */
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
        // Otherwise an outage would leave no room for the Events that follow it.
        if (isOutage(error)) this.#correlator.refund(waiting.about.metadata.uid, waiting.type, waiting.occurrences);
        // One report for each spell of failures.
        if (!(this.#failing || this.#writeRight.signal?.aborted)) this.#report(toError(error));
        this.#failing = true;
      }
    }
    this.#sending = undefined;
  }

  /** Both groups store the same Events, and a Role may name either. */
  async #send(series: Series, waiting: Waiting): Promise<void> {
    if (this.#usesEventsGroup) return this.#sendToEventsGroup(series, waiting);
    try {
      await this.#sendToCoreGroup(series, waiting);
    } catch (error) {
      if (!(error instanceof ForbiddenError) || series.name) throw error;
      await this.#sendToEventsGroup(series, waiting).catch(() => Promise.reject(error));
      this.#usesEventsGroup = true;
    }
  }

  async #sendToCoreGroup(series: Series, waiting: Waiting): Promise<void> {
    const { regarding, ...common } = eventOf(waiting);
    const latest = { message: series.message, count: series.count, lastTimestamp: timestamp(series.lastMs) };
    try {
      const { name } = series;
      if (name) return void (await this.#kube.patch(Event, { ...common.metadata, name }, latest, this.#writeRight));
    } catch (error) {
      // Events expire, by default after an hour.
      if (!(error instanceof NotFoundError)) throw error;
    }
    const event = {
      ...common,
      ...latest,
      involvedObject: regarding,
      firstTimestamp: timestamp(series.firstMs),
      source: { component: this.#component },
      reportingComponent: this.#component,
    };
    series.name = (await this.#kube.create(Event, event, this.#writeRight)).metadata.name;
  }

  /** A message cannot be changed there, so a repeat is a new Event. Its limit is in bytes. */
  async #sendToEventsGroup({ message, lastMs }: Series, waiting: Waiting): Promise<void> {
    const { read } = new TextEncoder().encodeInto(message, new Uint8Array(MAX_MESSAGE_LENGTH));
    const event = {
      ...eventOf(waiting),
      action: waiting.reason,
      note: message.slice(0, read),
      eventTime: new Date(lastMs).toISOString().replace('Z', '000Z'),
      reportingController: this.#component,
      reportingInstance: hostname(),
    };
    await this.#kube.create(EventsV1Event, event, this.#writeRight);
  }
}

/** The fields that both groups have. */
function eventOf({
  about,
  type,
  reason,
}: Waiting): Pick<Draft<EventsV1Event>, 'metadata' | 'type' | 'reason'> & { regarding: Event['involvedObject'] } {
  const { apiVersion, kind } = about;
  const { namespace, name, uid, resourceVersion } = about.metadata;
  const stem =
    name
      .toLowerCase()
      .replace(/[^a-z0-9]+/g, '-')
      .slice(0, 200)
      .replace(/^-|-$/g, '') || 'event';
  return {
    metadata: { namespace: namespace ?? 'default', name: `${stem}.${randomBytes(8).toString('hex')}` },
    regarding: { apiVersion, kind, namespace, name, uid, resourceVersion },
    type,
    reason,
  };
}
