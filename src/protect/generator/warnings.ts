import { randomUUID } from 'node:crypto';
import { hostname } from 'node:os';
import { EventsV1Event, type Kube, type Logger, type RequestOptions } from '../../index.ts';
import { formatMicros } from '../model/micro-time.ts';
import { GENERATOR_FINALIZER } from '../model/names.ts';
import { PodProtector } from '../model/protector.ts';
import { type Pair, typeOf, type Warning } from './plan.ts';

/** Reports each warning once for as long as it stands: in the log, and as an Event for the workload's owner. */
export class Warnings {
  readonly #kube: Kube;
  readonly #logger: Logger;
  readonly #standing = new Map<string, string>();

  constructor(kube: Kube, logger: Logger) {
    this.#kube = kube;
    this.#logger = logger;
  }

  isNews(key: string, warning: Warning | undefined): boolean {
    return this.#standing.get(key) !== warning?.message;
  }

  async set(key: string, pair: Pair, warning: Warning | undefined, options: RequestOptions): Promise<void> {
    const subject = pair.workload?.object ?? pair.protector;
    if (!warning || !subject) return void this.#standing.delete(key);
    if (!this.isNews(key, warning)) return;
    this.#standing.set(key, warning.message);
    this.#logger.warn({ protector: key, reason: warning.reason }, warning.message);
    const { namespace, name, uid } = subject.metadata;
    const event = {
      metadata: { namespace, name: randomUUID() },
      regarding: { ...typeOf(pair.workload?.kind.resource ?? PodProtector), namespace, name, uid },
      type: 'Warning',
      action: 'Protect',
      reason: warning.reason,
      note: warning.message,
      eventTime: formatMicros(this.#kube.clock.now() * 1000),
      reportingController: GENERATOR_FINALIZER,
      reportingInstance: hostname(),
    };
    await this.#kube
      .create(EventsV1Event, event, options)
      .catch((err) => this.#logger.warn({ err, protector: key }, 'cannot record an Event'));
  }
}
