import type { Readable } from 'node:stream';
import { Pod } from '../../api/builtins.ts';
import type { ObjectRef } from '../../api/key.ts';
import { onAbort, Scope } from '../../core/abort.ts';
import { DecodeError, LimitError, StoppedError, toError, UsageError } from '../../core/errors.ts';
import { checkCount } from '../../core/numbers.ts';
import { checkKnown } from '../../core/options.ts';
import type { Kube } from '../client.ts';
import { type Action, apiError, ConnectionError, describe, ForbiddenError, type Status } from '../errors.ts';
import { objectTarget } from '../paths.ts';
import { type Channels, PROCESS, V4, V5 } from './channels.ts';
import type { ExecOptions, ExecOutput, ExecOutputOptions, PodProcess, TerminalSize } from './options.ts';
import { connectionLost, openChannels } from './websocket.ts';

const DEFAULT_OUTPUT_BYTES = 16 * 1024 * 1024;
/** Half of the longest string that V8 can make. */
const MAX_OUTPUT_BYTES = 256 * 1024 * 1024;
const MAX_STATUS_BYTES = 1024 * 1024;
const NEEDS_V5 = `ending stdin needs the protocol ${V5}, which Kubernetes has from 1.30`;

export function exec(
  kube: Kube,
  ref: ObjectRef,
  command: readonly string[],
  options: ExecOptions,
): Promise<PodProcess> {
  checkKnown('exec', options, ['container', 'stdin', 'tty', 'signal', 'guard']);
  return start(kube, ref, checkCommand(command), options, [V5, V4]);
}

export function attach(kube: Kube, ref: ObjectRef, options: ExecOptions): Promise<PodProcess> {
  checkKnown('attach', options, ['container', 'stdin', 'tty', 'signal', 'guard']);
  return start(kube, ref, undefined, options, [V5, V4]);
}

export async function execOutput(
  kube: Kube,
  ref: ObjectRef,
  command: readonly string[],
  options: ExecOutputOptions,
): Promise<ExecOutput> {
  checkKnown('execOutput', options, ['container', 'input', 'maxOutputBytes', 'signal', 'guard']);
  const { container, input, guard, maxOutputBytes = DEFAULT_OUTPUT_BYTES } = options;
  checkCount('maxOutputBytes', maxOutputBytes, 0, MAX_OUTPUT_BYTES);
  const chunks = typeof input === 'string' || input instanceof Uint8Array ? [input] : input;
  const stdin = input !== undefined;
  if (stdin && chunks === input && !(Symbol.asyncIterator in Object(input))) {
    throw new UsageError('input must be a string, bytes or a stream');
  }
  checkCommand(command);
  const scope = new Scope(options.signal);
  // If the input fails before the connection is open, the command must not start.
  const source = input as Partial<Readable> | undefined;
  if (source?.errored) scope.abort(source.errored);
  source?.on?.('error', (error) => scope.abort(error));
  try {
    // With v4 a command would wait for the end of its input for ever, so it must not start.
    const started = start(
      kube,
      ref,
      command,
      { container, stdin, guard, signal: scope.signal },
      stdin ? [V5] : [V5, V4],
    );
    const child = await started.catch((error) => {
      // Go refuses a WebSocket's protocol with a 403 that has no body.
      if (stdin && error instanceof ForbiddenError && !error.reason) error.message += `; ${NEEDS_V5}`;
      throw error;
    });
    let size = 0;
    const collect = async (stream: Readable): Promise<string> => {
      const parts: Buffer[] = [];
      for await (const part of stream) {
        size += part.length;
        if (size > maxOutputBytes) {
          throw new LimitError(
            `the output is over ${maxOutputBytes} bytes; raise maxOutputBytes, or stream it with exec`,
          );
        }
        parts.push(part);
      }
      return Buffer.concat(parts).toString();
    };
    if (chunks) feed(child, chunks).catch((error) => scope.abort(error));
    const [exitCode, stdout, stderr] = await Promise.all([child.exited, collect(child.stdout), collect(child.stderr)]);
    return { exitCode, stdout, stderr };
  } finally {
    scope.abort();
    scope.dispose();
    source?.destroy?.();
  }
}

/** A command may exit without reading all its input. If the source fails, stdin is not ended as if it were whole. */
async function feed({ stdin }: PodProcess, chunks: Iterable<unknown> | AsyncIterable<unknown>): Promise<void> {
  for await (const chunk of chunks) {
    if (await new Promise((resolve) => stdin.write(chunk, resolve))) return;
  }
  stdin.end();
}

/** Attaches if there is no command. */
async function start(
  kube: Kube,
  ref: ObjectRef,
  command: readonly string[] | undefined,
  { container, stdin = false, tty = false, signal, guard }: ExecOptions,
  protocols: string[],
): Promise<PodProcess> {
  if (typeof stdin !== 'boolean') throw new UsageError('stdin must be true or false; write to the stdin of the result');
  if (typeof tty === 'object') encodeSize(tty);
  else if (typeof tty !== 'boolean') throw new UsageError('tty must be true, false or { columns, rows }');
  const { path, action } = objectTarget('get', Pod, ref, command ? 'exec' : 'attach');
  const query = new URLSearchParams({ stdin: `${stdin}`, stdout: 'true', stderr: `${!tty}`, tty: `${Boolean(tty)}` });
  if (container !== undefined) query.set('container', container);
  for (const argument of command ?? []) query.append('command', argument);
  const scope = new Scope(signal, kube.closed);
  try {
    scope.signal.throwIfAborted();
    const channels = await openChannels(kube, { path: `${path}?${query}`, action }, protocols, scope.signal, guard);
    return processOn(channels, { kube, action, scope, stdin, tty });
  } catch (error) {
    scope.abort(error);
    scope.dispose();
    if (command && error instanceof ConnectionError && error.sent) error.message += '; the command may have run';
    throw error;
  }
}

interface Session extends Pick<ExecOptions, 'stdin' | 'tty'> {
  readonly kube: Kube;
  readonly action: Action;
  readonly scope: Scope;
}

function processOn(channels: Channels, { kube, action, scope, ...wanted }: Session): PodProcess {
  const stdout = channels.readable(PROCESS.stdout);
  const stderr = channels.readable(PROCESS.stderr);
  const stdin = channels.writable(PROCESS.stdin, async () => {
    if (channels.protocol === V5) return channels.send(PROCESS.close, Buffer.of(PROCESS.stdin));
    kube.logger.warn({ ...action }, `the process will not see the end of its input: ${NEEDS_V5}`);
    throw new UsageError(NEEDS_V5);
  });
  if (!wanted.stdin) stdin.destroy(new UsageError('to write to stdin, set the option stdin'));

  let report = Buffer.alloc(0);
  let status: ExitStatus | undefined;
  channels.listen(PROCESS.status, (data) => {
    if (report.length > MAX_STATUS_BYTES) return scope.abort(new LimitError('the exit status is over 1 MiB'));
    report = Buffer.concat([report, data]);
    status ??= parseStatus(report);
    if (status) channels.close();
  });
  const exited = channels.closed.then((cause) => {
    scope.dispose();
    scope.signal.throwIfAborted();
    if (!status) throw connectionLost(action, ' before the exit code came', cause);
    return exitCodeOf(status, action);
  });
  const end = (failure?: Error): void => {
    stdout.finish(failure);
    stderr.finish(failure);
    stdin.destroy(failure);
  };
  exited.then(() => end(), end);
  onAbort(scope.signal, () => {
    for (const stream of [stdin, stdout, stderr]) stream.destroy(toError(scope.signal.reason));
  });

  const resize = (size: TerminalSize): void => {
    if (!wanted.tty) throw new UsageError('to resize a terminal, set the option tty');
    void channels.send(PROCESS.resize, encodeSize(size));
  };
  if (typeof wanted.tty === 'object') resize(wanted.tty);
  return { stdin, stdout, stderr, exited, resize, close: () => scope.abort(new StoppedError('the stream was closed')) };
}

interface ExitStatus extends Status {
  readonly status?: string;
}

/** Undefined until the whole status has come. */
function parseStatus(report: Buffer): ExitStatus | undefined {
  try {
    return JSON.parse(report.toString());
  } catch {
    return undefined;
  }
}

/** Only the word `Success` gives 0. A failure without an exit code, such as a missing program, is thrown. */
function exitCodeOf(status: ExitStatus, action: Action): number {
  if (status.status === 'Success') return 0;
  if (status.reason !== 'NonZeroExitCode') throw apiError(action, { ...status, code: status.code || 500 });
  const text = status.details?.causes?.find(({ reason }) => reason === 'ExitCode')?.message ?? '';
  // Windows has codes past 255, and negative ones.
  if (/^-?[1-9]\d{0,9}$/.test(text)) return Number(text);
  throw new DecodeError(`cannot ${describe(action)}: the command failed, and the server gave no valid exit code`);
}

function checkCommand(command: readonly string[]): readonly string[] {
  if (!Array.isArray(command) || !command[0]) {
    throw new UsageError(
      'the command is a list of a program and its arguments, such as ["ls", "-l"]; no shell reads it',
    );
  }
  const index = command.findIndex((argument) => typeof argument !== 'string' || /\0|\p{Surrogate}/u.test(argument));
  if (index >= 0) throw new UsageError(`command[${index}] must be a string of valid Unicode without a NUL`);
  return command;
}

function encodeSize(size: TerminalSize): Buffer {
  const Width = checkCount('columns', size?.columns, 1, 65_535);
  const Height = checkCount('rows', size.rows, 1, 65_535);
  return Buffer.from(JSON.stringify({ Width, Height }));
}
