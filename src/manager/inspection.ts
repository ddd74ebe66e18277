// What a manager's work says of one controller, for `inspect` and the debug page.
import type { Definition } from '../controller/definition.ts';
import { inspect, type LoopParts } from '../controller/inspection/inspector.ts';
import type { Inspection } from '../controller/inspection/types.ts';
import type { Work } from './work.ts';

/** Undefined while this process may not run the key or, without one, any key. */
export function partsOf(work: Work, definition: Definition, key?: string): LoopParts | undefined {
  const parts = work.loops.get(definition)?.parts;
  // A shard that is being handed over still has its runs in progress.
  return work.runs(key) || (work.shards && key && parts?.log.isRunning(key)) ? parts : undefined;
}

export function inspectKey(work: Work, definition: Definition, key: string): Inspection {
  const inspection = inspect(definition, partsOf(work, definition, key), key);
  const view = work.shards?.view();
  // A replica that disagrees may count the shards in another way than the group.
  if (!work.shards || !view || view.state === 'disagrees') return inspection;
  const shard = work.shards.shardOf(key);
  const replica = view.replicas.find(({ shards }) => shards.includes(shard))?.identity;
  return { ...inspection, shard, ...(replica !== undefined && { replica }) };
}
