// Tells of each run in three places: the history, the debug log and the run's span.
import { nameOf } from '../../api/key.ts';
import type { Clock } from '../../core/clock.ts';
import { markFailed, type Span, withRunSpan } from '../../core/tracing.ts';
import type { Run } from '../context/run.ts';
import type { Definition } from '../definition.ts';
import type { Outcome } from '../transition.ts';
import type { ReconcileReason } from '../types.ts';
import { History, inspectedError, type RunRecord, shortened } from './history.ts';

export interface RunEnd {
  readonly outcome: Outcome;
  /** What the run threw. It counts only if the outcome is a failure. */
  readonly error: Error | undefined;
  readonly durationMs: number;
  /** Whether the key's object is still the controller's. */
  readonly hasObject: boolean;
}

interface Running {
  readonly run: Run;
  readonly span: Span | undefined;
  readonly startedAt: number;
  readonly startedAtMonotonic: number;
}

export class RunLog {
  readonly history = new History();
  readonly #definition: Definition;
  readonly #clock: Clock;
  readonly #spanName: string;
  readonly #running = new Map<string, Running>();

  constructor(definition: Definition, clock: Clock) {
    this.#definition = definition;
    this.#clock = clock;
    this.#spanName = `reconcile ${definition.name}`;
  }

  /** Does `work` in the run's span. It must call `end`. */
  during(run: Run, work: () => Promise<void>): Promise<void> {
    const attributes = { 'kinform.controller': this.#definition.name, 'kinform.key': run.key };
    return withRunSpan(this.#spanName, attributes, (span) => {
      span?.setAttributes({
        'k8s.namespace.name': nameOf(run.key).namespace,
        'kinform.kind': this.#definition.primary.resource.kind,
        'kinform.reasons': run.reasons.map(describeReason),
        'kinform.failures': run.failures,
      });
      this.#running.set(run.key, {
        run,
        span,
        startedAt: this.#clock.now(),
        startedAtMonotonic: this.#clock.monotonic(),
      });
      return work();
    });
  }

  end({ key, reasons, writer, logger }: Run, end: RunEnd): void {
    const { span, startedAt } = this.#running.get(key) as Running;
    this.#running.delete(key);
    const outcome = end.outcome.type;
    const requeueAfterMs = end.outcome.type === 'success' ? end.outcome.requeueAfterMs : undefined;
    const error = end.error && (outcome === 'error' || outcome === 'terminal') ? inspectedError(end.error) : undefined;
    const durationMs = Math.round(end.durationMs);
    const writes = shortened(writer.writes);
    this.history.add(key, { startedAt, durationMs, reasons, outcome, requeueAfterMs, error, writes }, end.hasObject);
    logger.debug({ reasons, writes: writer.writes, outcome, requeueAfterMs, durationMs }, 'a reconcile ended');
    span?.setAttributes({ 'kinform.outcome': outcome, 'kinform.requeue_after_ms': requeueAfterMs });
    if (span && error) markFailed(span, error.name);
  }

  isRunning(key: string): boolean {
    return this.#running.has(key);
  }

  /** The run in progress and those in the history, newest first. */
  runsOf(key: string): readonly RunRecord[] {
    const past = this.history.runsOf(key);
    const running = this.#running.get(key);
    if (!running) return past;
    const { run, startedAt, startedAtMonotonic } = running;
    const durationMs = Math.round(this.#clock.monotonic() - startedAtMonotonic);
    const writes = shortened(run.writer.writes);
    return [{ startedAt, durationMs, reasons: run.reasons, outcome: 'running', writes }, ...past];
  }
}

/** As in `updated ConfigMap shop/web (own)`. */
function describeReason({ type, kind, key, cluster, own }: ReconcileReason): string {
  return [type, kind, key, cluster && `in ${cluster}`, own && '(own)'].filter(Boolean).join(' ');
}
