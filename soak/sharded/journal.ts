// The resource of the sharded controller. Each run appends to a list, so an object records the order of its own writes.
import { type JsonPatchOperation, type KubeObject, resource } from 'kinform';

/** What a run says about itself in its write. */
export interface Stamp {
  /** The replica's identity. */
  readonly by: string;
  /** The term in which the replica held the key's shard, by the Lease. Absent if the Lease gave it none. */
  readonly term?: string | undefined;
  /** The version of the Lease that the run read. The soak has one etcd, so versions compare as numbers. */
  readonly leaseVersion: number;
}

export interface Journal extends KubeObject {
  readonly stamps: readonly Stamp[];
}

export const Journal = resource<Journal>({
  group: 'example.com',
  version: 'v1',
  kind: 'Journal',
  plural: 'journals',
  namespaced: true,
});

/** It has no precondition, so only the fence can refuse it. */
export function appending(stamp: Stamp): JsonPatchOperation[] {
  return [{ op: 'add', path: '/stamps/-', value: stamp }];
}

/** The stamp in the body of a request that `appending` gave. */
export function stampIn(body: string): Stamp {
  return JSON.parse(body)[0].value;
}
