// What has to hold for the sharded replicas once the faults pause. Each function throws with what does not hold yet.
import assert from 'node:assert/strict';
import type { Lease } from 'kinform';
import type { Journal } from './journal.ts';
import { heartbeatCount, holdingsOf, SHARDS } from './lease.ts';

/** The live replicas have every shard in even numbers, one of them leads, and nothing is left of the others. */
export function checkAssignment(lease: Lease, identities: readonly string[]): void {
  const holdings = holdingsOf(lease);
  const parts = [...Array.from({ length: SHARDS }, (_, shard) => String(shard)), 'leader'];
  assert.deepEqual(holdings.map(({ part }) => part).sort(), parts.sort());
  assert.deepEqual(new Set(holdings.map(({ identity }) => identity)), new Set(identities));
  assert.equal(heartbeatCount(lease), identities.length, 'the Lease has the heartbeat of a replica that has gone');
  const counts = identities.map((one) => holdings.filter((it) => it.identity === one && it.part !== 'leader').length);
  assert.ok(Math.max(...counts) - Math.min(...counts) <= 1, `the replicas have ${counts.join(', ')} shards`);
}

/** Each key has been written in the term that its shard has now. */
export function checkJournals(lease: Lease, journals: readonly Journal[]): void {
  const terms = new Set<string | undefined>(holdingsOf(lease).map(({ term }) => term));
  for (const { metadata, stamps } of journals) {
    assert.ok(terms.has(stamps.at(-1)?.term), `the holder of the Journal ${metadata.name} has not written to it`);
  }
}
