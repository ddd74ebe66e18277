import { type ChildProcess, spawn } from 'node:child_process';
import { once } from 'node:events';
import { constants } from 'node:os';
import { abortable, sleep } from '../../core/abort.ts';
import { systemClock } from '../../core/clock.ts';
import { ExitError } from '../exit.ts';
import { divertSignals } from '../interrupt.ts';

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
export async function runInGroup([file = '', ...args]: readonly string[], options: RunOptions): Promise<number> {
  const { env, signal, graceMs } = options;
  signal.throwIfAborted();
  const child = spawn(file, args, { env, stdio: 'inherit', detached: true });
  const group = child.pid;
  if (group === undefined) {
    const [{ code }] = await once(child, 'error');
    const why = code === 'ENOENT' ? 'there is no such command' : code;
    throw new ExitError(`cannot run ${JSON.stringify(file)}: ${why}`, code === 'ENOENT' ? 127 : 126);
  }
  const watchdog = startWatchdog(group);
  const restore = divertSignals(FORWARDED, (name) => name === 'SIGTSTP' || signalGroup(group, name));
  try {
    const [code, killedBy] = await abortable(once(child, 'exit'), signal);
    return code ?? 128 + constants.signals[killedBy as NodeJS.Signals];
  } finally {
    await stopGroup(group, graceMs);
    watchdog.kill();
    restore();
  }
}

/** Its input closes when this process dies, even of SIGKILL. It then kills the group, whose claim nobody renews. */
function startWatchdog(group: number): ChildProcess {
  const script = `read _; kill -s KILL -- -${group}`;
  return spawn('/bin/sh', ['-c', script], { stdio: ['pipe', 'ignore', 'ignore'], detached: true }).on('error', () => {
    // An image with no shell has no watchdog. There the command ends with its container.
  });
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
