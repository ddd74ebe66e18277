// After an etcd restore, a watch from our resourceVersion is accepted and stays silent, or later follows another
// history. So before each resumed watch we ask whether the server still has the history that we saw.
import type { KubeObject, StoredMeta } from '../api/object.ts';
import { compareVersions } from '../api/resource-version.ts';
import { ApiError } from '../client/errors.ts';
import type { ListOptions } from '../client/options.ts';
import { withName } from '../client/paths.ts';
import type { Feed } from './snapshot.ts';

const TIMEOUT_MS = 15_000;

interface Reading {
  readonly found: StoredMeta | undefined;
  readonly resourceVersion: string;
  /** How many objects match in all, where the server says. */
  readonly count: number | undefined;
}

/** False if the server's history differs from ours. `thorough` adds a count, which costs the server more. */
export async function isContinuous(feed: Feed, thorough: boolean, signal: AbortSignal): Promise<boolean> {
  const { store, selection } = feed;
  const ours = store.resourceVersion as string;
  const then = { resourceVersion: ours, resourceVersionMatch: 'Exact' } as const;
  const newest = newestOf(store.table.list());
  const deleted = store.lastDeleted?.metadata;
  const witnesses = [newest, deleted].filter((witness) => witness !== undefined);

  for (const witness of witnesses.length > 0 ? witnesses : [undefined]) {
    const expected = witness && store.table.get(witness)?.metadata;
    // With no witness, any name keeps the read cheap. But the selector may hold the only name that a Role allows.
    const { fieldSelector } = selection;
    const where = {
      namespace: witness?.namespace || selection.namespace,
      fieldSelector: witness ? withName(fieldSelector, witness.name) : fieldSelector || 'metadata.name=none',
    };
    const now = await read(feed, where, signal);
    if (!now) return true;
    if (compareVersions(now.resourceVersion, ours) < 0) return false;
    if (isSame(now.found, expected)) continue;
    // A version from before ours that we never saw belongs to another history. A later one may be a plain change.
    if (now.found && compareVersions(now.found.resourceVersion, ours) <= 0) return false;
    const past = await read(feed, { ...where, ...then }, signal);
    if (past && !isSame(past.found, expected)) return false;
  }
  const { size } = store.table;
  // Under a selector the server gives no count, but it can still show that an empty cache should not be.
  if (!thorough || (size > 0 && (selection.labelSelector || selection.fieldSelector))) return true;
  const past = await read(feed, then, signal);
  return size === 0 ? !past?.found : (past?.count ?? size) === size;
}

/** Undefined if the server cannot say: the version is compacted, or an aggregated API lacks the feature. */
async function read(
  { reader, selection }: Feed,
  options: ListOptions,
  signal: AbortSignal,
): Promise<Reading | undefined> {
  const items: KubeObject[] = [];
  const request = { ...selection, ...options, limit: 1, signal, timeoutMs: TIMEOUT_MS, retry: false, throttle: false };
  try {
    const meta = await reader.page(request, () => (item) => items.push(item));
    const rest = meta.continue ? meta.remainingItemCount : 0;
    const count = rest === undefined ? undefined : items.length + rest;
    return { found: items[0]?.metadata, resourceVersion: meta.resourceVersion, count };
  } catch (error) {
    if (error instanceof ApiError && [400, 410, 422].includes(error.code)) return undefined;
    throw error;
  }
}

function isSame(a: StoredMeta | undefined, b: StoredMeta | undefined): boolean {
  return a?.uid === b?.uid && a?.resourceVersion === b?.resourceVersion;
}

function newestOf(objects: readonly KubeObject[]): StoredMeta | undefined {
  let newest = objects[0]?.metadata;
  for (const { metadata } of objects) {
    if (Number(metadata.resourceVersion) > Number(newest?.resourceVersion)) newest = metadata;
  }
  return newest;
}
