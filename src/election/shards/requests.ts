// The requests of the protocol, as data. Each write is conditional, so one that lands late is refused or still right.
import type { Lease } from '../../api/builtins.ts';
import type { LeaseSpec } from '../../api/generated/coordination.ts';
import { jsonPointer } from '../../client/json-pointer.ts';
import type { JsonPatchOperation } from '../../client/options.ts';
import { acquired, microTime, released } from '../record.ts';
import type { ShardSettings } from './options.ts';
import { annotationOf, encodeTable, HEARTBEAT_PREFIX, TABLE_ANNOTATION, type Table } from './table.ts';

export type Request =
  | { readonly verb: 'get' }
  | { readonly verb: 'create'; readonly annotations: Record<string, string>; readonly spec: LeaseSpec }
  | { readonly verb: 'update'; readonly lease: Lease }
  | { readonly verb: 'patch'; readonly operations: readonly JsonPatchOperation[] };

/** A replica's sign of life. It never sends the same `count` twice, so a value that has been replaced never returns. */
export interface Heartbeat {
  readonly id: string;
  readonly count: number;
  readonly wallMs: number;
}

const TABLE_PATH = jsonPointer('metadata', 'annotations', TABLE_ANNOTATION);
/** An id is hexadecimal, so it can be appended as it is. */
const HEARTBEAT_PATH = jsonPointer('metadata', 'annotations', HEARTBEAT_PREFIX);

/** Takes the Lease for a new group, and clears what an earlier one left. An update names the version that was read. */
export function founding(lease: Lease | undefined, table: Table, beat: Heartbeat, settings: ShardSettings): Request {
  const spec = acquired(lease?.spec, { ...settings, identity: table.group }, beat.wallMs);
  const others = Object.entries(lease?.metadata.annotations ?? {}).filter(
    ([name]) => !name.startsWith(HEARTBEAT_PREFIX),
  );
  const annotations = {
    ...Object.fromEntries(others),
    [TABLE_ANNOTATION]: encodeTable(table),
    [HEARTBEAT_PREFIX + beat.id]: String(beat.count),
  };
  if (!lease) return { verb: 'create', annotations, spec };
  return { verb: 'update', lease: { ...lease, metadata: { ...lease.metadata, annotations }, spec } };
}

/** Does not depend on the table or on other replicas' heartbeats, so it never conflicts with them. */
export function heartbeat(lease: Lease, table: Table, beat: Heartbeat): Request {
  return {
    verb: 'patch',
    operations: [holderIs(table), heartbeatUnchanged(lease, beat.id), ...beating(beat), ...untracking(lease)],
  };
}

/**
 * Replaces the table `before`, as read from `lease`, with `after`. It is also a heartbeat if the sender is in `after`.
 * A table with no replicas releases the Lease.
 */
export function tableChange(lease: Lease, before: Table, after: Table, beat: Heartbeat): Request {
  const operations: JsonPatchOperation[] = [
    holderIs(before),
    { op: 'test', path: TABLE_PATH, value: annotationOf(lease, TABLE_ANNOTATION) },
  ];
  const staying = new Set(after.replicas.map(({ id }) => id));
  for (const { id } of before.replicas) {
    if (!staying.has(id)) operations.push(heartbeatUnchanged(lease, id), { op: 'remove', path: HEARTBEAT_PATH + id });
  }
  if (staying.has(beat.id)) operations.push(...beating(beat));
  if (staying.size > 0) operations.push({ op: 'replace', path: TABLE_PATH, value: encodeTable(after) });
  else {
    const spec = released(lease.spec ?? {}, beat.wallMs);
    operations.push({ op: 'remove', path: TABLE_PATH }, { op: 'replace', path: '/spec', value: spec });
  }
  return { verb: 'patch', operations };
}

/**
 * The server keeps no `managedFields` for an object that has none, and one empty entry clears them. They would list
 * every heartbeat annotation, and be worked out again for each write.
 */
function untracking({ metadata }: Lease): JsonPatchOperation[] {
  return metadata.managedFields?.length ? [{ op: 'add', path: '/metadata/managedFields', value: [{}] }] : [];
}

function holderIs({ group }: Table): JsonPatchOperation {
  return { op: 'test', path: '/spec/holderIdentity', value: group };
}

function heartbeatUnchanged(lease: Lease, id: string): JsonPatchOperation {
  return { op: 'test', path: HEARTBEAT_PATH + id, value: annotationOf(lease, HEARTBEAT_PREFIX + id) };
}

/** A plain elector watches only `renewTime`. Its microseconds vary, so it changes even if wall clocks repeat a time. */
function beating({ id, count, wallMs }: Heartbeat): JsonPatchOperation[] {
  const micros = String((Number.parseInt(id.slice(0, 8), 16) + count) % 1000).padStart(3, '0');
  return [
    { op: 'add', path: HEARTBEAT_PATH + id, value: String(count) },
    { op: 'add', path: '/spec/renewTime', value: `${microTime(wallMs).slice(0, -4)}${micros}Z` },
  ];
}
