import { Lease } from 'kinform';
import { expect, onTestFinished } from 'vitest';
import { ShardGroup } from '../../src/election/shards/group.ts';

export const SHARDS = 12;

/** A replica that lapses only if a test makes it, however busy the machine is. */
export const PATIENT = { shards: SHARDS, leaseDurationMs: 120_000, renewDeadlineMs: 60_000, retryPeriodMs: 100 };

/** Replicas of one group in this process. The test fails if a part is gained while another's guard still passes. */
export function replicasOf(lease) {
  const everHeld = [];
  const overlaps = [];
  onTestFinished(() => expect(overlaps).toEqual([]));
  return function start(kube, identity, options = {}) {
    const group = new ShardGroup(kube, { ...PATIENT, ...lease, identity, ...options });
    const controller = new AbortController();
    const replica = {
      group,
      /** Every part that it has been given, oldest first. */
      gained: [],
      errors: [],
      /** Parts for which this is true are not released until the test does it. */
      isSlow: (_part) => false,
      valid: () => replica.gained.filter(passes),
      shards: () => replica.valid().flatMap(({ part }) => (part === 'leader' ? [] : [part])),
      leads: () => replica.valid().some(({ part }) => part === 'leader'),
      stop() {
        controller.abort();
        return running;
      },
    };
    const onGained = (parts) => {
      for (const held of parts) {
        if (everHeld.some((other) => other.part === held.part && passes(other))) overlaps.push(held.part);
        everHeld.push(held);
        replica.gained.push(held);
        held.leaving.addEventListener('abort', () => replica.isSlow(held.part) || held.release());
      }
    };
    const running = group.run({ onGained, onError: (error) => replica.errors.push(error) }, controller);
    onTestFinished(() => {
      controller.abort();
      for (const held of replica.gained) held.release();
      return running;
    });
    return replica;
  };
}

function passes({ guard }) {
  try {
    guard();
    return true;
  } catch {
    return false;
  }
}

/** Waits until `replicas` hold equal numbers of shards, all of them together, and exactly one leads. */
export async function evenAmong(...replicas) {
  const state = () => [replicas.map((one) => one.shards().length), replicas.filter((one) => one.leads()).length];
  await expect.poll(state).toEqual([replicas.map(() => SHARDS / replicas.length), 1]);
}

export async function annotationsOf(kube, lease) {
  return (await kube.get(Lease, lease)).metadata.annotations ?? {};
}
