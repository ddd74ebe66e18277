import { UsageError } from '../../core/errors.ts';
import { checkCount } from '../../core/numbers.ts';
import { type ElectionSettings, electionSettings, type LeaderElectionOptions } from '../options.ts';
import { encodeIdentity } from './table.ts';

export interface ShardingOptions extends LeaderElectionOptions {
  /** How many shards the keys are divided into, at most 1,024. Every replica must give the same. Default: 256. */
  readonly shards?: number | undefined;
}

export type ShardSettings = ElectionSettings & { readonly shards: number };

// These limits keep the table well under the 256 KiB that an object's annotations may take.
export const MAX_SHARDS = 1024;
export const MAX_REPLICAS = 200;
export const MAX_IDENTITY_BYTES = 320;

/** Fills in the defaults, and refuses what an election would refuse and what the table cannot hold. */
export function shardSettings(options: ShardingOptions, defaultNamespace: string): ShardSettings {
  const settings = electionSettings(options, defaultNamespace, 'sharding', ['shards']);
  const { shards = 256 } = options;
  const bytes = Buffer.byteLength(encodeIdentity(settings.identity)) - '""'.length;
  if (bytes > MAX_IDENTITY_BYTES) {
    throw new UsageError(`sharding needs an identity of at most ${MAX_IDENTITY_BYTES} bytes as stored, not ${bytes}`);
  }
  return { ...settings, shards: checkCount('sharding.shards', shards, 1, MAX_SHARDS) };
}
