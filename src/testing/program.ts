import type { ChildProcess } from 'node:child_process';
import { closeSync, openSync, readFileSync, statSync } from 'node:fs';
import { basename } from 'node:path';
import { Scope } from '../core/abort.ts';
import { until } from '../core/until.ts';
import { ControlPlaneError } from './errors.ts';
import { ended, type Workspace } from './workspace.ts';

const LOG_LINES = 8;

/** One run of a program, with its output in `NAME.log` in the workspace. */
export class Program {
  readonly #name: string;
  readonly #child: ChildProcess;
  readonly #log: string;
  readonly #logStart: number;
  readonly #ended: Promise<void>;
  #spawnError: Error | undefined;
  #killed = false;

  constructor(
    workspace: Workspace,
    path: string,
    args: readonly string[],
    env: NodeJS.ProcessEnv = {},
    name = basename(path),
  ) {
    this.#name = name;
    this.#log = workspace.path(`${this.#name}.log`);
    const log = openSync(this.#log, 'a');
    try {
      this.#logStart = statSync(this.#log).size;
      this.#child = workspace.spawn(path, args, { env, stdio: ['ignore', log, log] });
    } finally {
      closeSync(log);
    }
    this.#child.on('error', (error) => {
      this.#spawnError = error;
    });
    this.#ended = ended(this.#child);
  }

  /** Calls `listener` if the program ends without having been killed by us. */
  onCrash(listener: (error: ControlPlaneError) => void): void {
    void this.#ended.then(() => this.#killed || listener(this.#failure()));
  }

  /** Waits until `check` holds. If the program ends first, rejects with the end of its log. */
  async ready(check: (signal: AbortSignal) => Promise<unknown>, signal: AbortSignal): Promise<void> {
    const scope = new Scope(signal);
    let waiting = true;
    this.onCrash((error) => waiting && scope.abort(error));
    try {
      await until(`${this.#name} to be ready`, () => check(scope.signal), scope.signal);
    } catch (error) {
      await this.kill();
      throw error;
    } finally {
      waiting = false;
      scope.dispose();
    }
  }

  /** Waits for the program to end by itself, and rejects unless it succeeded. */
  async succeeded(): Promise<void> {
    await this.#ended;
    if (this.#child.exitCode !== 0) throw this.#failure();
  }

  /** Holds the program still while `work` runs. */
  async frozen<T>(work: () => Promise<T>): Promise<T> {
    this.freeze();
    try {
      return await work();
    } finally {
      this.thaw();
    }
  }

  freeze(): void {
    this.#child.kill('SIGSTOP');
  }

  thaw(): void {
    this.#child.kill('SIGCONT');
  }

  async kill(): Promise<void> {
    this.#killed = true;
    this.#child.kill('SIGKILL');
    await this.#ended;
  }

  #failure(): ControlPlaneError {
    const cause = this.#spawnError;
    if (cause) return new ControlPlaneError(`cannot run ${this.#name}: ${cause.message}`, { cause });
    const { exitCode, signalCode } = this.#child;
    const how = signalCode ? `was ended by ${signalCode}` : `exited with code ${exitCode}`;
    return new ControlPlaneError(`${this.#name} ${how}${this.#lastWords()}`);
  }

  #lastWords(): string {
    try {
      const text = readFileSync(this.#log).subarray(this.#logStart).toString().trim();
      return text && `:\n${text.split('\n').slice(-LOG_LINES).join('\n')}`;
    } catch {
      // The workspace is gone, and the log with it.
      return '';
    }
  }
}
