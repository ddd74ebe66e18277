// The stored format: the annotations that a group of replicas keeps on its Lease.
import type { Lease } from '../../api/builtins.ts';
import { unicodeEscape } from '../../core/text.ts';
import type { Part } from './types.ts';

export const TABLE_ANNOTATION = 'kinform.dev/shards';
export const HEARTBEAT_PREFIX = 'kinform.dev/heartbeat-';
export const GROUP_PREFIX = 'kinform-shards-';
export const FORMAT_VERSION = 1;

/** The settings that every replica of a group must share. */
const AGREED = ['shards', 'leaseDurationMs', 'fence'] as const;
const ID = /^[0-9a-f]{1,32}$/;
const TERM = /^(?:leader|0|[1-9]\d*)@[1-9]\d*$/;

export interface AgreedSettings {
  readonly shards: number;
  readonly leaseDurationMs: number;
  readonly fence: boolean;
}

export interface Entry {
  /** Random, and new for each membership, so replicas that share an identity are still told apart. */
  readonly id: string;
  readonly identity: string;
  /** It takes nothing more, and the others should expect its parts. */
  readonly leaving: boolean;
  readonly terms: readonly string[];
}

export interface Table extends AgreedSettings {
  readonly version: number;
  /** The Lease's holder. Under any other holder the table is void. */
  readonly group: string;
  /** Rises with each change, so the table's text never repeats. */
  readonly revision: number;
  readonly replicas: readonly Entry[];
}

/** What a Lease means to a replica. With neither field, it is absent, free, or held by a plain leader. */
export interface Reading {
  readonly table?: Table;
  /** Why the replica cannot join the group that holds the Lease. */
  readonly disagreement?: string;
}

/** A part and the revision at which it was taken. No two holdings in a group have the same name. */
export function termName(part: Part, revision: number): string {
  return `${part}@${revision}`;
}

export function partOf(term: string): Part {
  return term.startsWith('leader') ? 'leader' : Number.parseInt(term, 10);
}

export function revisionOf(term: string): number {
  return Number(term.slice(term.indexOf('@') + 1));
}

export function shardsOf({ terms }: Entry): number[] {
  return terms.map(partOf).filter((part) => part !== 'leader');
}

export function annotationOf(lease: Lease | undefined, name: string): string | undefined {
  return lease?.metadata.annotations?.[name];
}

/** The fence searches the table's text for a quoted term, so an identity must never show an `@`. */
export function encodeIdentity(identity: string): string {
  return JSON.stringify(identity).replaceAll('@', unicodeEscape);
}

export function encodeTable({ version, group, revision, shards, leaseDurationMs, fence, replicas }: Table): string {
  const head = JSON.stringify({ version, group, revision, shards, leaseDurationMs, fence });
  const entries = replicas.map(
    ({ id, identity, leaving, terms }) =>
      `{"id":"${id}","identity":${encodeIdentity(identity)},"leaving":${leaving},"terms":${JSON.stringify(terms)}}`,
  );
  return `${head.slice(0, -1)},"replicas":[${entries.join(',')}]}`;
}

/** Reads the table's text as found under the holder `holder`. */
export function readTable(holder: string | undefined, text: string | undefined, ours: AgreedSettings): Reading {
  if (!holder?.startsWith(GROUP_PREFIX)) return {};
  const table = parse(text);
  if (typeof table?.version === 'number' && table.version > FORMAT_VERSION) {
    return { disagreement: `the format version is ${FORMAT_VERSION} here and ${table.version} in the group` };
  }
  if (!isWhole(table) || table.group !== holder) return DAMAGED;
  const differences = AGREED.filter((name) => table[name] !== ours[name]).map(
    (name) => `${name} is ${ours[name]} here and ${table[name]} in the group`,
  );
  return differences.length > 0 ? { table, disagreement: differences.join(', and ') } : { table };
}

export const DAMAGED: Reading = { disagreement: "the group's annotations on the Lease are damaged" };

function parse(text: string | undefined): Partial<Table> | undefined {
  try {
    return JSON.parse(text ?? '');
  } catch {
    return undefined;
  }
}

function isWhole(table: Partial<Table> | undefined): table is Table {
  if (table?.version !== FORMAT_VERSION) return false;
  const { revision = 0, shards = 0, leaseDurationMs, fence, replicas } = table;
  if (!(Number.isSafeInteger(revision) && revision > 0 && Number.isSafeInteger(shards) && shards > 0)) return false;
  if (typeof leaseDurationMs !== 'number' || typeof fence !== 'boolean') return false;
  if (!(Array.isArray(replicas) && replicas.every(isEntry))) return false;
  const ids = new Set<string>();
  const parts = new Set<Part>();
  for (const { id, terms } of replicas) {
    if (ids.has(id)) return false;
    ids.add(id);
    for (const term of terms) {
      const part = partOf(term);
      if (parts.has(part) || (part !== 'leader' && part >= shards)) return false;
      if (revisionOf(term) > revision) return false;
      parts.add(part);
    }
  }
  return true;
}

function isEntry(entry: Partial<Entry> | null): entry is Entry {
  return (
    typeof entry?.id === 'string' &&
    ID.test(entry.id) &&
    typeof entry.identity === 'string' &&
    typeof entry.leaving === 'boolean' &&
    Array.isArray(entry.terms) &&
    entry.terms.every((term) => typeof term === 'string' && TERM.test(term))
  );
}
