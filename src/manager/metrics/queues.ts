import type { Definition } from '../../controller/definition.ts';
import { add, type Merge, type Sample, type SharedRegistry } from './shared-registry.ts';

/** controller-runtime's priorities are numbers, with -100 for the first sync and resyncs. */
const PRIORITIES = [
  ['high', '100'],
  ['normal', '0'],
  ['low', '-100'],
] as const;

/** `ages` has the seconds that each reconcile in progress has taken so far, oldest first. */
type Read = (ages: readonly number[], definition: Definition) => number;

/** Adds the gauges of each controller's workers and work queue. */
export function defineQueueMetrics(shared: SharedRegistry): void {
  const gauge = (name: string, help: string, labels: string[], merge: Merge, read: Read): void =>
    shared.gauge(name, help, labels, merge, ({ definitions, work }) =>
      definitions.map((definition) => {
        const ages = (work.loops.get(definition)?.queue.activeMs() ?? []).map((ms) => ms / 1000);
        return [Object.fromEntries(labels.map((label) => [label, definition.name])), read(ages, definition)];
      }),
    );
  const by = ['controller'];
  const byQueue = ['name', 'controller'];
  gauge('controller_runtime_max_concurrent_reconciles', 'Workers.', by, add, (_, { concurrency }) => concurrency);
  gauge('controller_runtime_active_workers', 'Workers in use.', by, add, (ages) => ages.length);
  gauge('workqueue_unfinished_work_seconds', 'Age of all work in progress.', byQueue, add, (ages) =>
    ages.reduce(add, 0),
  );
  gauge(
    'workqueue_longest_running_processor_seconds',
    'Age of the oldest work.',
    byQueue,
    Math.max,
    (ages) => ages[0] ?? 0,
  );
  shared.gauge(
    'workqueue_depth',
    'Keys that wait for a worker.',
    [...byQueue, 'priority'],
    add,
    ({ definitions, work }) =>
      definitions.flatMap((definition) =>
        PRIORITIES.map(
          ([lane, priority]): Sample => [
            { name: definition.name, controller: definition.name, priority },
            work.loops.get(definition)?.queue.readyAt(lane) ?? 0,
          ],
        ),
      ),
  );
}
