// Which shard a key belongs to, and how many shards each replica should hold.
import { hash } from 'node:crypto';
import { type Entry, partOf } from './table.ts';
import type { Part } from './types.ts';

/** Replicas of different releases must agree on this, so a change needs a new format version. */
export function shardOf(key: string, shards: number): number {
  return Number.parseInt(hash('sha256', key).slice(0, 8), 16) % shards;
}

export function shardCount({ terms }: Entry): number {
  let count = 0;
  for (const term of terms) if (partOf(term) !== 'leader') count++;
  return count;
}

/**
 * How many shards `entry` should hold. Quotas add up to `shards` and differ by at most one. The larger ones go to the
 * replicas that already hold that many, so only a surplus ever moves.
 */
export function quotaOf(entry: Entry, replicas: readonly Entry[], shards: number): number {
  if (entry.leaving) return 0;
  const staying = replicas.filter(({ leaving }) => !leaving);
  const least = Math.floor(shards / staying.length);
  const claim = (replica: Entry): number => Math.min(shardCount(replica), least + 1);
  const own = claim(entry);
  const ahead = staying.filter((other) => claim(other) > own || (claim(other) === own && other.id < entry.id));
  return ahead.length < shards % staying.length ? least + 1 : least;
}

/** The free parts that `entry`, one of `replicas`, should take now. It leaves those for which `isBarred` is true. */
export function partsToTake(
  entry: Entry,
  replicas: readonly Entry[],
  shards: number,
  isBarred: (part: Part) => boolean,
): Part[] {
  if (entry.leaving) return [];
  const taken = new Set<Part>();
  for (const { terms } of replicas) for (const term of terms) taken.add(partOf(term));
  if (taken.size > shards) return [];
  const isFree = (part: Part): boolean => !taken.has(part) && !isBarred(part);
  const room = quotaOf(entry, replicas, shards) - shardCount(entry);
  const parts: Part[] = [];
  for (let shard = 0; shard < shards && parts.length < room; shard++) if (isFree(shard)) parts.push(shard);
  return isFree('leader') ? [...parts, 'leader'] : parts;
}
