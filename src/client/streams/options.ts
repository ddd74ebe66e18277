import type { Readable, Writable } from 'node:stream';
import type { RequestOptions } from '../options.ts';

export interface ContainerStreamOptions {
  /** Needed if the pod has more than one container. */
  readonly container?: string | undefined;
  /** Ends the connection. Kubernetes cannot signal a command, so that may go on running. */
  readonly signal?: AbortSignal | undefined;
}

export interface FollowLogsOptions extends ContainerStreamOptions {
  /** Begin with the last so many lines. Default: the whole log. */
  readonly tailLines?: number | undefined;
  /** Begin with the lines of the last so many seconds. */
  readonly sinceSeconds?: number | undefined;
  /** Put each line's RFC 3339 time and a space before it. */
  readonly timestamps?: boolean | undefined;
}

export interface TerminalSize {
  readonly columns: number;
  readonly rows: number;
}

export interface ExecOptions extends ContainerStreamOptions, Pick<RequestOptions, 'guard'> {
  /** Connect the process's stdin. Default: false. */
  readonly stdin?: boolean | undefined;
  /** Use a terminal, of this size if one is given. All output then comes on `stdout`. */
  readonly tty?: boolean | TerminalSize | undefined;
}

export interface ExecOutputOptions extends ContainerStreamOptions, Pick<RequestOptions, 'guard'> {
  /** All that the command reads on its stdin. It needs Kubernetes 1.30 or later. */
  readonly input?: string | Uint8Array | AsyncIterable<string | Uint8Array> | undefined;
  /** The call rejects with a LimitError once stdout and stderr together are longer. Default: 16 MiB. */
  readonly maxOutputBytes?: number | undefined;
}

export interface ExecOutput {
  readonly exitCode: number;
  readonly stdout: string;
  readonly stderr: string;
}

/** A process in a container. Read or `resume()` both outputs: one that is full holds up the other, and `exited`. */
export interface PodProcess {
  /** Takes data only if the option `stdin` was set. */
  readonly stdin: Writable;
  readonly stdout: Readable;
  readonly stderr: Readable;
  /** The exit code that the server reports. It rejects if the connection ends without one. */
  readonly exited: Promise<number>;
  resize(size: TerminalSize): void;
  /** Ends the connection, as the signal does. */
  close(): void;
}

export interface PortForwardOptions {
  /** The local address. Default: `127.0.0.1`. Whoever can reach it reaches the pod with this client's rights. */
  readonly host?: string | undefined;
  /** Default: a free port. */
  readonly localPort?: number | undefined;
  /** Hears why a connection failed. The port stays open. Default: a warning to the client's logger. */
  readonly onError?: ((error: Error) => unknown) | undefined;
  readonly signal?: AbortSignal | undefined;
}

/** A local port whose connections lead to a port of a pod. */
export interface PortForward extends AsyncDisposable {
  readonly host: string;
  readonly port: number;
  /** Closes the port and its connections. */
  close(): Promise<void>;
}
