import { type ChildProcess, type SpawnOptions, spawn } from 'node:child_process';
import { mkdtempSync, rmSync } from 'node:fs';
import { rm } from 'node:fs/promises';
import { join } from 'node:path';
import { StoppedError } from '../core/errors.ts';

/**
 * Reads the list of live children from its stdin, which the system closes however the parent ends. So cleanup
 * survives Ctrl-C and SIGKILL, and the library needs no signal handler that would change how its host exits.
 */
const REAPER = `
for (const name of ['SIGINT', 'SIGTERM', 'SIGHUP']) process.on(name, () => {});
let pids = [];
require('node:readline').createInterface({ input: process.stdin })
  .on('line', (line) => { pids = JSON.parse(line); })
  .on('close', () => {
    for (const pid of pids) try { process.kill(pid, 'SIGKILL'); } catch {}
    require('node:fs').rmSync(process.argv[1], { recursive: true, force: true, maxRetries: 10 });
  });`;

const REMOVAL = { recursive: true, force: true, maxRetries: 10 } as const;

const open = new Set<Workspace>();

function abandonAll(): void {
  for (const workspace of open) workspace.abandon();
}

/** Resolves once `child` has ended or has failed to start. Call it as soon as the child is spawned. */
export function ended(child: ChildProcess): Promise<void> {
  return new Promise((resolve) => child.on('exit', () => resolve()).on('error', () => resolve()));
}

/** A private temporary directory and the processes that work in it. None of them outlives this process. */
export class Workspace {
  readonly dir: string;
  readonly #children = new Map<ChildProcess, Promise<void>>();
  readonly #reaper: ChildProcess;
  readonly #reaped: Promise<void>;
  #closed = false;

  /** `prefix` is the directory's path, less a random ending. */
  constructor(prefix: string) {
    this.dir = mkdtempSync(prefix);
    this.#reaper = spawn(process.execPath, ['-e', REAPER, this.dir], {
      detached: true,
      env: { ...process.env, NODE_OPTIONS: '' },
      stdio: ['pipe', 'ignore', 'ignore'],
      windowsHide: true,
    });
    this.#reaper.stdin?.on('error', () => {});
    this.#reaped = ended(this.#reaper);
    if (open.size === 0) process.on('exit', abandonAll);
    open.add(this);
  }

  path(...names: string[]): string {
    return join(this.dir, ...names);
  }

  /** The child gets its own process group, so that Ctrl-C leaves it running for the host's own shutdown to use. */
  spawn(command: string, args: readonly string[], options: SpawnOptions): ChildProcess {
    if (this.#closed) throw new StoppedError('the control plane has stopped');
    const child = spawn(command, args, { cwd: this.dir, ...options, detached: true, windowsHide: true });
    const forget = (): void => {
      this.#children.delete(child);
      this.#tellReaper();
    };
    this.#children.set(child, ended(child).then(forget));
    this.#tellReaper();
    return child;
  }

  killAll(): void {
    for (const child of this.#children.keys()) child.kill('SIGKILL');
  }

  async close(): Promise<void> {
    this.#closed = true;
    this.killAll();
    await Promise.all(this.#children.values());
    await rm(this.dir, REMOVAL);
    this.#reaper.kill('SIGKILL');
    await this.#reaped;
    open.delete(this);
    if (open.size === 0) process.off('exit', abandonAll);
  }

  /** What can be done without waiting, as the process exits. */
  abandon(): void {
    this.killAll();
    rmSync(this.dir, REMOVAL);
    this.#reaper.kill('SIGKILL');
  }

  #tellReaper(): void {
    const pids = [...this.#children.keys()].flatMap((child) => child.pid ?? []);
    this.#reaper.stdin?.write(`${JSON.stringify(pids)}\n`);
  }
}
