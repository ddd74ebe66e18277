// After an etcd restore, a watch from our resourceVersion is accepted and stays silent, or later follows another
// history. So before each resumed watch we ask whether the server still has the history that we saw.
import type { KubeObject, StoredMeta } from '../api/object.ts';
import { compareVersions } from '../api/resource-version.ts';
import { ApiError } from '../client/errors.ts';
import { selectedName } from '../client/field-selector.ts';
import type { ListOptions, Selection } from '../client/options.ts';
import { withName } from '../client/paths.ts';
import { PAGE_SIZE } from '../client/reader.ts';
import type { Feed } from './snapshot.ts';

const TIMEOUT_MS = 15_000;

interface Reading {
  /** The object with the oldest version. */
  readonly found: StoredMeta | undefined;
  readonly resourceVersion: string;
  /** How many objects match in all, where the server says. */
  readonly count: number | undefined;
}

interface Check {
  /** Adds a count, which costs the server more. */
  readonly thorough: boolean;
  /** Whether each read waits for the client's rate limit. */
  readonly paced: boolean;
  readonly signal: AbortSignal;
}

/** False if the server's history differs from ours. */
export async function isContinuous(feed: Feed, check: Check): Promise<boolean> {
  const { store, selection } = feed;
  const ours = store.resourceVersion as string;
  const then = { resourceVersion: ours, resourceVersionMatch: 'Exact' } as const;
  const newest = newestOf(store.table.list());
  const deleted = store.lastDeleted?.metadata;
  const witnesses = [newest, deleted].filter((witness) => witness !== undefined);

  for (const witness of witnesses.length > 0 ? witnesses : [undefined]) {
    const expected = witness && store.table.get(witness)?.metadata;
    const where = oneObject(selection, witness);
    const now = await read(feed, where, check);
    if (!now) return true;
    if (compareVersions(now.resourceVersion, ours) < 0) return false;
    if (isSame(now.found, expected)) continue;
    // A version from before ours that we never saw belongs to another history. A later one may be a plain change.
    if (now.found && compareVersions(now.found.resourceVersion, ours) <= 0) return false;
    const past = await read(feed, { ...where, ...then }, check);
    if (past && !isSame(past.found, expected)) return false;
  }
  if (!check.thorough) return true;
  const { size } = store.table;
  if (!selection.labelSelector && !selection.fieldSelector) {
    const past = await read(feed, then, check);
    return size === 0 ? !past?.found : (past?.count ?? size) === size;
  }
  // Under a selector the server gives no count, but it can still show that an empty cache should not be. A search of
  // etcd would read every object, so the server's cache is searched. That may lag, so etcd is asked about what it finds.
  if (size > 0) return true;
  const suspect = (await read(feed, { resourceVersion: '0', limit: PAGE_SIZE }, check))?.found;
  if (!suspect || compareVersions(suspect.resourceVersion, ours) > 0) return true;
  const now = (await read(feed, oneObject(selection, suspect), check))?.found;
  return !now || compareVersions(now.resourceVersion, ours) > 0;
}

/**
 * Narrows a selection to one key of etcd, which takes a namespace as well as a name. With no object to ask about, any key
 * gives the server's version. The selectors stay, since they may hold the only name or node that the user may list.
 */
function oneObject({ namespace, fieldSelector = '' }: Selection, object: StoredMeta | undefined): Selection {
  const name = object?.name ?? selectedName(fieldSelector.replaceAll('==', '=')) ?? 'none';
  return { namespace: object?.namespace || namespace || 'default', fieldSelector: withName(fieldSelector, name) };
}

/** Undefined if the server cannot say: the version is compacted, or an aggregated API lacks the feature. */
async function read(
  { reader, selection }: Feed,
  options: ListOptions,
  { paced, signal }: Check,
): Promise<Reading | undefined> {
  if (paced) await reader.pace(signal);
  const request = { ...selection, limit: 1, ...options, signal, timeoutMs: TIMEOUT_MS, retry: false, throttle: false };
  let found: StoredMeta | undefined;
  let items = 0;
  try {
    const meta = await reader.page(request, () => ({ metadata }) => {
      items++;
      if (!found || compareVersions(metadata.resourceVersion, found.resourceVersion) < 0) found = metadata;
    });
    const rest = meta.continue ? meta.remainingItemCount : 0;
    return { found, resourceVersion: meta.resourceVersion, count: rest === undefined ? undefined : items + rest };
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
