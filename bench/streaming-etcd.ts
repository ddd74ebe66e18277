// The API server streams lists from its watch cache only if etcd's version string is recent enough.
import { readFile, writeFile } from 'node:fs/promises';
import { reportsProgress } from '../src/testing/etcd.ts';
import type { Binaries } from '../src/testing/index.ts';
import type { Workspace } from '../src/testing/workspace.ts';

const CLAIMED_VERSION = '3.4.31';

/**
 * Binaries on which lists are streamed. An older etcd 3.4 is replaced by a scratch copy that claims to be 3.4.31. It
 * lacks that version's fixes to progress notifications, so it serves for timing and proves nothing about correctness.
 */
export async function withStreamingEtcd(binaries: Binaries, workspace: Workspace): Promise<Binaries> {
  const { etcdVersion } = binaries;
  if (reportsProgress(etcdVersion)) return binaries;
  const program = await readFile(binaries.etcd);
  const at = program.indexOf(etcdVersion);
  if (!/^3\.4\.\d\d$/.test(etcdVersion) || at < 0 || at !== program.lastIndexOf(etcdVersion)) {
    throw new Error(`etcd ${etcdVersion} cannot serve streaming lists; use 3.4.31, 3.5.13 or a later one`);
  }
  program.write(CLAIMED_VERSION, at);
  const etcd = workspace.path('streaming-etcd');
  await writeFile(etcd, program, { mode: 0o700 });
  return { ...binaries, etcd, etcdVersion: CLAIMED_VERSION };
}
