import { execFileSync } from 'node:child_process';
import { existsSync } from 'node:fs';
import { createRequire } from 'node:module';
import { join, resolve } from 'node:path';
import envPaths from 'env-paths';
import which from 'which';
import { findBinaries } from '../src/testing/index.ts';

export const ROOT = join(import.meta.dirname, '..');
export const CLIENT_NODE_VERSION = '2.0.2';
const NODE_VERSION = '24';

export interface Tools {
  /** Runs both kinform and client-node, which needs Node 22 or later. */
  readonly node: string;
  readonly nodeVersion: string;
  /** The path of client-node's entry point. */
  readonly clientNode: string;
  readonly controllerManager: string;
  readonly kubernetesVersion: string;
  /** The programs under test, as plain JavaScript: a TypeScript loader would add to their memory. */
  readonly subjects: string;
}

/** Installs the peers in the user's cache, outside this package's dependencies, and compiles the subjects. */
export async function prepareTools(givenNode: string | undefined): Promise<Tools> {
  const cache = resolve(process.env.KINFORM_CACHE_DIR || envPaths('kinform', { suffix: '' }).cache, 'bench');
  const { controllerManager, version } = await findBinaries({ controllerManager: true });
  if (!controllerManager) throw new Error('the benchmark needs kube-controller-manager, its Go peer');
  const node = givenNode ? which.sync(givenNode) : recentNode(cache);
  const nodeVersion = execFileSync(node, ['-p', 'process.versions.node'], { encoding: 'utf8' }).trim();
  if (Number.parseInt(nodeVersion, 10) < 22) throw new Error(`client-node needs Node 22 or later, not ${nodeVersion}`);
  run('npx', 'tsc', '-p', 'bench/subjects');
  const subjects = join(ROOT, 'temp/bench/bench/subjects');
  return { node, nodeVersion, clientNode: clientNode(cache), controllerManager, kubernetesVersion: version, subjects };
}

function recentNode(cache: string): string {
  if (Number.parseInt(process.versions.node, 10) >= 22) return process.execPath;
  const prefix = join(cache, `node-${NODE_VERSION}`);
  const node = join(prefix, 'bin/node');
  if (existsSync(node)) return node;
  const installer = which.sync('micromamba', { nothrow: true });
  if (!installer) throw new Error('client-node needs Node 22 or later: pass --node PATH, or install micromamba');
  run(installer, 'create', '-yq', '--override-channels', '-c', 'conda-forge', '-p', prefix, `nodejs=${NODE_VERSION}`);
  return node;
}

function clientNode(cache: string): string {
  const prefix = join(cache, `client-node-${CLIENT_NODE_VERSION}`);
  // npm writes this file last.
  if (!existsSync(join(prefix, 'node_modules/.package-lock.json'))) {
    const quiet = ['--ignore-scripts', '--no-audit', '--no-fund', '--loglevel=error'];
    run('npm', 'install', '--prefix', prefix, ...quiet, `@kubernetes/client-node@${CLIENT_NODE_VERSION}`);
  }
  return createRequire(join(prefix, 'index.js')).resolve('@kubernetes/client-node');
}

function run(command: string, ...args: string[]): void {
  execFileSync(command, args, { cwd: ROOT, stdio: ['ignore', 2, 2] });
}
