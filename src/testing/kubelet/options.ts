import type { Duplex, Readable, Writable } from 'node:stream';
import type { Pod } from '../../api/builtins.ts';
import type { TerminalSize } from '../../client/streams/options.ts';
import { checkCount, checkDuration } from '../../core/numbers.ts';
import { checkFunction } from '../../core/options.ts';

const MAX_NODES = 5000;
const HANDLERS = ['logs', 'exec', 'attach', 'portForward'] as const;

/** One run of a container, whose log a handler writes. */
export interface KubeletLog {
  readonly pod: Pod;
  readonly container: string;
  /** Which run this is, from 0. */
  readonly restartCount: number;
  /** Aborts when the container exits, the pod goes or the control plane stops. */
  readonly signal: AbortSignal;
  /** Adds text, with its newlines, to the log. `time` is a Date or an RFC 3339 string. Default: now. */
  write(text: string, time?: Date | string): void;
  /** Forgets the lines so far, as a kubelet does when it rotates a log. */
  rotate(): void;
}

/** The container's side of an exec or an attach. */
export interface KubeletProcess {
  readonly pod: Pod;
  readonly container: string;
  /** Empty for an attach. */
  readonly command: readonly string[];
  /** Empty unless the client connects it. */
  readonly stdin: Readable;
  readonly stdout: Writable;
  readonly stderr: Writable;
  readonly tty: boolean;
  /** Aborts when the connection ends. */
  readonly signal: AbortSignal;
  /** Calls `listener` with the terminal's size, if the client has given one, and with each later size. */
  onResize(listener: (size: TerminalSize) => void): void;
}

export interface KubeletOptions {
  /** How many nodes to register, named `node-1` and so on. Default: 3. */
  readonly nodes?: number | undefined;
  /** How long a pod takes to become Ready once it is bound. Default: 0. */
  readonly startMs?: number | undefined;
  /** How long a deleted pod takes to go, within its grace period. Default: 0. */
  readonly stopMs?: number | undefined;
  /** Writes the log of one run of a container, which ends when it returns. It is called at the first request for that log. */
  readonly logs?: ((log: KubeletLog) => unknown) | undefined;
  /** Plays a command. A number that it returns or resolves with is the exit code, which is otherwise 0. */
  readonly exec?: ((process: KubeletProcess) => unknown) | undefined;
  /** Plays a container's main process, for one client. */
  readonly attach?: ((process: KubeletProcess) => unknown) | undefined;
  /** Gives the pod's end of one forwarded connection, such as a socket to a server of the test. */
  readonly portForward?:
    | ((target: { readonly pod: Pod; readonly port: number }) => Duplex | Promise<Duplex>)
    | undefined;
}

export function checkKubeletOptions(options: KubeletOptions): void {
  const { nodes = 0, startMs = 0, stopMs = 0 } = options;
  checkCount('the number of nodes', nodes, 0, MAX_NODES);
  checkDuration('kubelet.startMs', startMs);
  checkDuration('kubelet.stopMs', stopMs);
  for (const name of HANDLERS) if (options[name] !== undefined) checkFunction(`kubelet.${name}`, options[name]);
}

export function servesStreams(options: KubeletOptions): boolean {
  return HANDLERS.some((name) => options[name]);
}
