import type { Counter, Histogram } from 'prom-client';
import type { LoopObserver } from '../../controller/loop.ts';
import { QUEUE_BUCKETS, RECONCILE_BUCKETS } from './buckets.ts';
import type { Measured, SharedRegistry } from './shared-registry.ts';

const RESULTS = ['success', 'error', 'requeue', 'requeue_after'];

/** The counters and histograms that a controller's loop feeds. Controllers of the same name add to the same series. */
export class ReconcileMetrics {
  readonly #shared: SharedRegistry;
  readonly #total: Counter;
  readonly #time: Histogram;
  readonly #problems: Record<'errors' | 'terminal' | 'timeouts' | 'hot', Counter>;
  readonly #keys: Record<'adds' | 'retries', Counter>;
  readonly #durations: Record<'waited' | 'worked', Histogram>;

  constructor(shared: SharedRegistry) {
    const by = ['controller'];
    const byQueue = ['name', 'controller'];
    this.#shared = shared;
    this.#total = shared.counter('controller_runtime_reconcile_total', 'Reconciles, by result.', [...by, 'result']);
    this.#time = shared.histogram(
      'controller_runtime_reconcile_time_seconds',
      'Time of a reconcile.',
      by,
      RECONCILE_BUCKETS,
    );
    this.#problems = {
      errors: shared.counter('controller_runtime_reconcile_errors_total', 'Reconciles that failed.', by),
      terminal: shared.counter('controller_runtime_terminal_reconcile_errors_total', 'Failures not retried.', by),
      timeouts: shared.counter('controller_runtime_reconcile_timeouts_total', 'Reconciles that timed out.', by),
      hot: shared.counter('kinform_hot_loops_total', 'Times that a key was found triggering itself.', by),
    };
    this.#keys = {
      adds: shared.counter('workqueue_adds_total', 'Keys that became due.', byQueue),
      retries: shared.counter('workqueue_retries_total', 'Keys added again after a failure.', byQueue),
    };
    this.#durations = {
      waited: shared.histogram('workqueue_queue_duration_seconds', 'Wait of a due key.', byQueue, QUEUE_BUCKETS),
      worked: shared.histogram('workqueue_work_duration_seconds', 'Work on a key.', byQueue, QUEUE_BUCKETS),
    };
  }

  /** Starts the series of the controller `name`, and returns the observer for its loop. */
  observer(manager: Measured, name: string): LoopObserver {
    const controller = { controller: name };
    const queue = { name, controller: name };
    const { errors, terminal, timeouts, hot } = this.#problems;
    const { adds, retries } = this.#keys;
    const { waited, worked } = this.#durations;
    // A series that starts at its first increment hides that increment from rate().
    for (const result of RESULTS) this.#total.inc({ ...controller, result }, 0);
    for (const counter of [errors, terminal, timeouts, hot]) counter.inc(controller, 0);
    for (const counter of [adds, retries]) counter.inc(queue, 0);
    this.#shared.use(manager, `controller ${name}`, () => {
      for (const result of RESULTS) this.#total.remove({ ...controller, result });
      for (const metric of [errors, terminal, timeouts, hot, this.#time]) metric.remove(controller);
      for (const metric of [adds, retries, waited, worked]) metric.remove(queue);
    });
    // A reconcile that outlasts the shutdown must not bring back a series that has been removed.
    const whileRunning =
      <Args extends unknown[]>(record: (...args: Args) => void) =>
      (...args: Args): void => {
        if (this.#shared.has(manager)) record(...args);
      };
    return {
      added: whileRunning(() => adds.inc(queue)),
      retried: whileRunning(() => retries.inc(queue)),
      taken: whileRunning((ms) => waited.observe(queue, ms / 1000)),
      finished: whileRunning((ms) => worked.observe(queue, ms / 1000)),
      timedOut: whileRunning(() => timeouts.inc(controller)),
      hot: whileRunning(() => hot.inc(controller)),
      reconciled: whileRunning((outcome, ms) => {
        const result =
          outcome.type !== 'success' ? 'error' : outcome.requeueAfterMs === undefined ? 'success' : 'requeue_after';
        this.#total.inc({ ...controller, result });
        this.#time.observe(controller, ms / 1000);
        if (result === 'error') errors.inc(controller);
        if (outcome.type === 'terminal') terminal.inc(controller);
      }),
    };
  }
}
