export { LeaderElector } from './elector.ts';
export { FenceError } from './fence/errors.ts';
export type { LeaderElectionOptions } from './options.ts';
export { ShardDisagreementError } from './shards/group.ts';
export type { ShardingOptions } from './shards/options.ts';
export { type Leadership, LeadershipLostError } from './term.ts';
