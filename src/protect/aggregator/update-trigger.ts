import { sleep } from '../../core/abort.ts';
import { toError } from '../../core/errors.ts';
import { checkNumbers } from '../../core/numbers.ts';
import { type Draft, type Leadership, matchesSelector, NotFoundError, Pod, UsageError } from '../../index.ts';
import { UPDATE_TRIGGER_TIME_ANNOTATION } from '../model/names.ts';
import type { UpdateTriggerOptions } from './options.ts';
import type { AggregatorSettings } from './settings.ts';

/** Touches a pod that never runs, so that a quiet cell still has pod events. */
export class UpdateTrigger {
  readonly #settings: AggregatorSettings;
  readonly #periodMs: number;
  readonly #pod: Draft<Pod> & { readonly metadata: { readonly namespace: string; readonly name: string } };

  constructor(options: UpdateTriggerOptions, settings: AggregatorSettings) {
    const { podNamespaces, podSelector, worker } = settings;
    const { periodMs = 1000, name = 'podseidon-update-trigger', labels = {}, annotations = {} } = options;
    const { namespace = podNamespaces?.[0] ?? worker.namespace, image = ':' } = options;
    checkNumbers(1, { 'updateTrigger.periodMs': periodMs });
    if (!matchesSelector(podSelector, labels)) {
      throw new UsageError(`the update trigger's pod would not be seen: give it labels that match "${podSelector}"`);
    }
    if (podNamespaces && !podNamespaces.includes(namespace)) {
      throw new UsageError(`the update trigger's pod would not be seen: namespace "${namespace}" is not watched`);
    }
    this.#settings = settings;
    this.#periodMs = periodMs;
    this.#pod = {
      metadata: { namespace, name, labels, annotations },
      spec: {
        schedulerName: options.schedulerName ?? 'do-not-schedule',
        automountServiceAccountToken: false,
        // What the `restricted` Pod Security Standard asks for.
        securityContext: { runAsNonRoot: true, seccompProfile: { type: 'RuntimeDefault' } },
        containers: [
          {
            name: 'none',
            image,
            securityContext: { allowPrivilegeEscalation: false, capabilities: { drop: ['ALL'] } },
          },
        ],
      },
    };
  }

  /** Runs until the term ends. It never rejects. */
  async run(term: Leadership): Promise<void> {
    const { clock, logger, notify } = this.#settings;
    while (!term.signal.aborted) {
      const error = await this.#touch(term).then(() => undefined, toError);
      if (term.signal.aborted) return;
      if (error) logger.warn({ err: error }, "cannot touch the update trigger's pod");
      notify('onUpdateTrigger', { error });
      await sleep(clock, this.#periodMs, term.signal).catch(() => {});
    }
  }

  async #touch(term: Leadership): Promise<void> {
    const { worker, clock } = this.#settings;
    const { labels, annotations } = this.#pod.metadata;
    const time = new Date(clock.now()).toISOString();
    const metadata = { labels, annotations: { ...annotations, [UPDATE_TRIGGER_TIME_ANNOTATION]: time } };
    try {
      await worker.patch(Pod, this.#pod, { metadata }, term);
    } catch (error) {
      if (!(error instanceof NotFoundError)) throw error;
      await worker.create(Pod, { ...this.#pod, metadata: { ...this.#pod.metadata, ...metadata } }, term);
    }
  }
}
