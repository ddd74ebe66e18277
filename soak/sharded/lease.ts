// The group's Lease, read by its stored format and with none of the code that writes it.
import type { Lease } from 'kinform';
import { NAMESPACES } from '../protocol.ts';

export const GROUP_LEASE = { namespace: NAMESPACES.sharded, name: 'journals' };
export const SHARDS = 16;

export interface Holding {
  readonly identity: string;
  /** A shard's number, or `leader`. */
  readonly part: string;
  /** No other holding, in this group or a later one, has the same. */
  readonly term: string;
}

export function holdingsOf({ metadata }: Lease): Holding[] {
  const text = metadata.annotations?.['kinform.dev/shards'];
  if (!text) return [];
  const { group, replicas } = JSON.parse(text) as { group: string; replicas: { identity: string; terms: string[] }[] };
  return replicas.flatMap(({ identity, terms }) =>
    terms.map((term) => ({ identity, part: term.split('@')[0] as string, term: `${group}/${term}` })),
  );
}

export function heartbeatCount({ metadata }: Lease): number {
  return Object.keys(metadata.annotations ?? {}).filter((name) => name.startsWith('kinform.dev/heartbeat-')).length;
}
