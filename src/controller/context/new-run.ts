// Puts together one run of one key.
import type { Author, Blocker } from '../../cache/author.ts';
import { extendGuard, type Scope, type WriteRight } from '../../core/abort.ts';
import { withFields } from '../../core/logger.ts';
import { outsideRun } from '../../core/tracing.ts';
import type { EventRecorder } from '../../events/recorder.ts';
import type { Definition } from '../definition.ts';
import { StaleCacheError } from '../errors.ts';
import type { ErrorSource } from '../options.ts';
import { Calls } from './calls.ts';
import type { Run } from './run.ts';
import { WantedChildren } from './wanted-children.ts';
import { Writer } from './writer.ts';

export interface RunSetup
  extends Pick<Run, 'key' | 'reasons' | 'failures' | 'reads' | 'visits' | 'worker' | 'draining'> {
  readonly definition: Definition;
  /** The scope of the run's signal. */
  readonly scope: Scope;
  readonly writeRight: WriteRight;
  readonly recorder: EventRecorder;
  /** Those of the key's last run; see `Run.fingerprints`. */
  readonly fingerprints: ReadonlySet<string> | undefined;
  readonly author: () => Author;
  readonly report: (error: Error, source: ErrorSource) => void;
  /** Hears the failure of a call that nobody awaited. */
  readonly onUnawaited: (run: Run, error: unknown) => void;
}

export function newRun(setup: RunSetup): Run {
  const { definition, key, scope, writeRight, recorder, author } = setup;
  const { kube, restMapper, cache } = definition.cluster;
  const { signal } = scope;
  const source = { controller: definition.name, key };
  const guard = extendGuard(writeRight.guard, () => signal.throwIfAborted());
  const run: Run = {
    kube,
    restMapper,
    definition,
    key,
    signal,
    guard,
    reasons: setup.reasons,
    failures: setup.failures,
    reads: setup.reads,
    visits: setup.visits,
    worker: setup.worker,
    draining: setup.draining,
    logger: withFields(kube.logger, source),
    report: (error) => {
      const cluster = setup.visits.failures?.get(error);
      setup.report(error, cluster ? { ...source, cluster } : source);
    },
    writer: new Writer({ tracker: cache.writes, signal, guard, author, fieldManager: definition.fieldManager }),
    // The signal's reason is reported once, as the run's own failure.
    calls: new Calls(signal, author, (error) => error === signal.reason || setup.onUnawaited(run, error)),
    wanted: new WantedChildren(),
    hasObject: true,
    blockers: undefined,
    fingerprints: { earlier: setup.fingerprints, used: new Set() },
    putOff: (blockers) => {
      if (!signal.aborted) run.blockers = blockers;
      scope.abort(new StaleCacheError(`the run is put off: ${(blockers[0] as Blocker).describe()}`));
      throw signal.reason;
    },
    event: (event, reconciled) => {
      const { apiVersion, kind } = definition.primary.resource;
      const about = event.about ?? (reconciled && { apiVersion, kind, metadata: reconciled.metadata });
      // The recorder goes on to write the Events of other keys.
      outsideRun(() => recorder.record(about, event));
    },
  };
  return run;
}
