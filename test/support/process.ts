import { type ChildProcessWithoutNullStreams, spawn } from 'node:child_process';
import { join, relative } from 'node:path';
import { fileURLToPath } from 'node:url';
import { inject } from 'vitest';

export const ROOT = join(import.meta.dirname, '../..');

export interface SpawnOptions {
  env?: NodeJS.ProcessEnv;
  cwd?: string;
  /** Becomes the child's KUBECONFIG. */
  kubeconfig?: string;
}

export interface Outcome {
  code: number | null;
  signal: NodeJS.Signals | null;
  stdout: string;
  stderr: string;
}

/** Half a test's time limit, so that a failure shows the output and not a bare timeout. */
const PATIENCE_MS = 60_000;

const running = new Set<Spawned>();

export const killSpawned = () => Promise.all([...running].map((spawned) => spawned.kill('SIGKILL')));

/** A child process and its output so far. One still running after the test file is killed. */
export class Spawned {
  readonly child: ChildProcessWithoutNullStreams;
  readonly exited: Promise<Outcome>;
  stdout = '';
  stderr = '';

  constructor(command: string, args: string[], { env, cwd = ROOT, kubeconfig }: SpawnOptions = {}) {
    const own = kubeconfig && { KUBECONFIG: kubeconfig };
    this.child = spawn(command, args, { cwd, env: { ...process.env, ...own, ...env } });
    for (const name of ['stdout', 'stderr'] as const) {
      this.child[name].setEncoding('utf8').on('data', (text) => {
        this[name] += text;
      });
    }
    running.add(this);
    this.exited = new Promise((resolve, reject) => {
      this.child.on('error', reject).on('close', (code, signal) => {
        running.delete(this);
        resolve({ code, signal, stdout: this.stdout, stderr: this.stderr });
      });
    });
  }

  /** The complete lines of stdout. */
  get lines(): string[] {
    return this.stdout.split('\n').slice(0, -1);
  }

  /** Resolves once stdout or stderr matches. Rejects, with all the output, if the process ends or a minute passes. */
  async waitFor(pattern: RegExp | string): Promise<RegExpMatchArray> {
    const wanted = typeof pattern === 'string' ? pattern.replace(/[^\w\s]/g, '\\$&') : pattern;
    const streams = [this.child.stdout, this.child.stderr];
    return new Promise((resolve, reject) => {
      const fail = (why: string) =>
        reject(new Error(`${why} before printing ${pattern}:\n${this.stdout}\n${this.stderr}`));
      const timer = setTimeout(fail, PATIENCE_MS, 'timed out').unref();
      const check = () => {
        const match = this.stdout.match(wanted) ?? this.stderr.match(wanted);
        if (!match) return;
        clearTimeout(timer);
        for (const stream of streams) stream.off('data', check);
        resolve(match);
      };
      for (const stream of streams) stream.on('data', check);
      check();
      this.exited.then(({ code, signal }) => fail(`ended (${code ?? signal})`), reject);
    });
  }

  kill(signal: NodeJS.Signals = 'SIGTERM'): Promise<Outcome> {
    this.child.kill(signal);
    return this.exited;
  }
}

/** Runs a TypeScript file, given by URL or from the repository's root, as one process. */
export function spawnTs(script: string | URL, args: string[] = [], options?: SpawnOptions): Spawned {
  const path = script instanceof URL ? relative(ROOT, fileURLToPath(script)) : script;
  return new Spawned(process.execPath, [join(inject('compiled'), path.replace(/ts$/, 'js')), ...args], options);
}

/** Runs the `kinform` command from source. Await `.exited` for its outcome. */
export function kinformCli(args: string[], options?: SpawnOptions): Spawned {
  return spawnTs('src/cli/main.ts', args, options);
}
