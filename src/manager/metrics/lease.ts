import type { ShardStanding } from '../work.ts';
import { add, type Merge, type Sample, type Sampler, type SharedRegistry } from './shared-registry.ts';

/** Adds the metrics of leader election and sharding. Each has the Lease's name as its label `name`. */
export function defineLeaseMetrics(shared: SharedRegistry): void {
  shared.gauge(
    'leader_election_master_status',
    '1 while this process holds the Lease.',
    ['name'],
    Math.max,
    ({ work }) => (work.lease ? [[{ name: work.lease.name }, Number(work.isLeader)]] : []),
  );
  const gauge = (name: string, help: string, merge: Merge, read: (shards: ShardStanding) => number): void =>
    shared.gauge(
      name,
      help,
      ['name'],
      merge,
      ofShards((shards) => [[{}, read(shards)]]),
    );
  gauge('kinform_shards_held', 'Shards whose keys this process runs.', add, ({ held }) => held().length);
  gauge(
    'kinform_shards_draining',
    'Shards that this process is handing over.',
    add,
    ({ draining }) => draining().length,
  );
  gauge('kinform_shards_unassigned', 'Shards that no replica holds.', Math.max, ({ view }) => view().unassigned);
  gauge('kinform_shards_disagreement', "1 while this process's settings are not the group's.", Math.max, ({ view }) =>
    Number(view().state === 'disagrees'),
  );
  shared.gauge(
    'kinform_shards_assigned',
    'Shards of each replica, as this process last saw them.',
    ['name', 'replica'],
    Math.max,
    ofShards(({ view }) => view().replicas.map(({ identity, shards }) => [{ replica: identity }, shards.length])),
  );
  const gains = ofShards((shards) => [[{}, shards.gains()]]);
  shared.sampledCounter('kinform_shards_gained_total', 'Shards that this process has gained.', ['name'], add, gains);
}

function ofShards(read: (shards: ShardStanding) => Sample[]): Sampler {
  return ({ work: { lease, shards } }) =>
    lease && shards ? read(shards).map(([labels, value]) => [{ name: lease.name, ...labels }, value]) : [];
}
