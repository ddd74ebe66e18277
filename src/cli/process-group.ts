import { type ChildProcess, spawn } from 'node:child_process';
import { once } from 'node:events';
import { constants } from 'node:os';
import { abortable, sleep } from '../core/abort.ts';
import { systemClock } from '../core/clock.ts';
import { ExitError } from './exit.ts';
import { divertSignals } from './interrupt.ts';

export interface RunOptions {
  readonly env: NodeJS.ProcessEnv;
  /** Stops the command. The run then rejects with the signal's reason. */
  readonly signal: AbortSignal;
  /** The time between SIGTERM and SIGKILL. */
  readonly graceMs: number;
}

/** Ctrl-Z is among them so that it does not suspend this process, which would stop renewing while the command ran on. */
const FORWARDED = ['SIGINT', 'SIGTERM', 'SIGHUP', 'SIGQUIT', 'SIGWINCH', 'SIGTSTP'] as const;
const POLL_MS = 20;

/**
 * Runs a command in a process group of its own, and resolves with its exit code as a shell gives it. Once this has
 * settled, nothing in that group is left running.
 */
export async function runInGroup(command: readonly string[], options: RunOptions): Promise<number> {
  options.signal.throwIfAborted();
  // The watchdog starts first, so that the command does not run unguarded while a second process is being started.
  const watchdog = startWatchdog();
  try {
    return await runWatched(command, watchdog, options);
  } finally {
    watchdog.kill();
  }
}

async function runWatched(
  [file = '', ...args]: readonly string[],
  watchdog: ChildProcess,
  { env, signal, graceMs }: RunOptions,
): Promise<number> {
  let child: ChildProcess;
  try {
    // Node throws some failures to start, and emits the others.
    child = spawn(file, args, { env, stdio: 'inherit', detached: true });
    if (child.pid === undefined) await once(child, 'spawn');
  } catch (error) {
    const { code } = error as NodeJS.ErrnoException;
    const why = code === 'ENOENT' ? 'there is no such command' : code;
    throw new ExitError(`cannot run ${JSON.stringify(file)}: ${why}`, code === 'ENOENT' ? 127 : 126);
  }
  const group = child.pid as number;
  watchdog.stdin?.write(`${group}\n`);
  const restore = divertSignals(FORWARDED, (name) => name === 'SIGTSTP' || signalGroup(group, name));
  try {
    const [code, killedBy] = await abortable(once(child, 'exit'), signal);
    return code ?? 128 + constants.signals[killedBy as NodeJS.Signals];
  } finally {
    await stopGroup(group, graceMs);
    restore();
  }
}

/**
 * It reads a group's id from its input, which closes when this process dies, even of SIGKILL. It then kills that group,
 * which would otherwise run on with a claim that nobody renews, or a sandbox that is gone.
 */
function startWatchdog(): ChildProcess {
  const script = 'read group || exit; read _; kill -s KILL -- "-$group"';
  const watchdog = spawn('/bin/sh', ['-c', script], { stdio: ['pipe', 'ignore', 'ignore'], detached: true });
  // An image with no shell has no watchdog. There the command ends with its container.
  watchdog.stdin?.on('error', () => {});
  return watchdog.on('error', () => {});
}

async function stopGroup(group: number, graceMs: number): Promise<void> {
  const killAt = systemClock.monotonic() + graceMs;
  for (let alive = signalGroup(group, 'SIGTERM'); alive; alive = signalGroup(group, 0)) {
    if (systemClock.monotonic() >= killAt) return void signalGroup(group, 'SIGKILL');
    await sleep(systemClock, POLL_MS);
  }
}

/** False if the group has no process left that may be signalled. */
function signalGroup(group: number, name: NodeJS.Signals | 0): boolean {
  try {
    return process.kill(-group, name);
  } catch {
    return false;
  }
}
