import { emitKeypressEvents, type Key } from 'node:readline';
import type { Move } from './viewport.ts';

export interface KeyboardListener {
  move(move: Move): void;
  /** The shell has had the screen, and may have written on it. */
  resumed(): void;
}

const MOVES = new Map<string, Move>([
  ['up', 'up'],
  ['k', 'up'],
  ['down', 'down'],
  ['j', 'down'],
  ['pageup', 'pageUp'],
  ['b', 'pageUp'],
  ['pagedown', 'pageDown'],
  ['space', 'pageDown'],
  ['home', 'home'],
  ['g', 'home'],
  ['end', 'end'],
  ['G', 'end'],
]);

/** In raw mode the terminal no longer sends these signals itself. */
const SIGNAL_KEYS = new Map<string | undefined, NodeJS.Signals>([
  ['\u0003', 'SIGINT'],
  ['\u001a', 'SIGTSTP'],
  ['\u001c', 'SIGQUIT'],
]);

/** Node restores the terminal when it exits, but not when one of these stops or ends it. */
const SIGNALS = ['SIGTSTP', 'SIGHUP', 'SIGQUIT'] as const;
/** As the terminal does, a key signals the whole job, which may include `npx` or a script. */
const PROCESS_GROUP = 0;

/** Reads keys in raw mode, and leaves that mode whenever the process stops or ends. Returns a function that stops it. */
export function readKeys(input: NodeJS.ReadStream, listener: KeyboardListener): () => void {
  const onKey = (_: unknown, { name = '', shift, sequence }: Key): void => {
    const signal = SIGNAL_KEYS.get(sequence);
    const move = MOVES.get(shift ? name.toUpperCase() : name);
    if (signal) raise(signal, PROCESS_GROUP);
    else if (move) listener.move(move);
    else if (sequence === 'q') raise('SIGINT', process.pid);
  };
  const onSignal = (signal: NodeJS.Signals): void => raise(signal, process.pid);
  const take = (): void => {
    input.setRawMode(true).on('keypress', onKey).resume();
    for (const signal of SIGNALS) process.on(signal, onSignal);
  };
  const release = (): void => {
    for (const signal of SIGNALS) process.off(signal, onSignal);
    input.setRawMode(false).off('keypress', onKey).pause();
  };
  const raise = (signal: NodeJS.Signals, target: number): void => {
    // Windows has no job control.
    if (signal === 'SIGTSTP' && process.platform === 'win32') return;
    release();
    process.kill(target, signal);
    if (signal !== 'SIGTSTP') return;
    // The process was stopped within that call, and goes on from here. It has heard of no resize meanwhile.
    take();
    process.kill(process.pid, 'SIGWINCH');
    listener.resumed();
  };
  // A terminal that has hung up fails every call, and SIGHUP follows.
  input.on('error', () => {});
  emitKeypressEvents(input);
  take();
  return release;
}
