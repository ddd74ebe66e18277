// The kubelet's side of exec, attach and port-forward.
import { type Duplex, Writable } from 'node:stream';
import { finished, pipeline } from 'node:stream/promises';
import type { Pod } from '../../api/builtins.ts';
import { type Channels, PORT, PROCESS, V5 } from '../../client/streams/channels.ts';
import type { TerminalSize } from '../../client/streams/options.ts';
import { StoppedError, toError } from '../../core/errors.ts';
import { checkCount } from '../../core/numbers.ts';
import type { KubeletOptions, KubeletProcess } from './options.ts';

export async function serveProcess(
  channels: Channels,
  { pod, container }: Pick<KubeletProcess, 'pod' | 'container'>,
  query: URLSearchParams,
  handler: (process: KubeletProcess) => unknown,
): Promise<void> {
  const wants = (name: string): boolean => query.get(name) === '1';
  const tty = wants('tty');
  const stdin = channels.readable(PROCESS.stdin);
  if (!wants('input')) stdin.finish();
  const output = (channel: number, wanted: boolean): Writable => (wanted ? channels.writable(channel) : discard());
  const stdout = output(PROCESS.stdout, wants('output'));
  const stderr = tty ? stdout : output(PROCESS.stderr, wants('error'));
  channels.listen(PROCESS.close, ([channel]) => {
    if (channels.protocol === V5 && channel === PROCESS.stdin) stdin.finish();
  });
  const ended = new AbortController();
  void channels.closed.then(() => {
    ended.abort(new StoppedError('the client has left'));
    stdin.finish(ended.signal.reason);
    for (const stream of [stdout, stderr]) stream.destroy(ended.signal.reason);
  });
  const command = query.getAll('command');
  const process = { pod, container, command, stdin, stdout, stderr, tty, signal: ended.signal };
  const onResize = resizes(channels);
  // A kubelet's first message is empty.
  void channels.send(wants('output') ? PROCESS.stdout : PROCESS.status, Buffer.alloc(0));
  let status: object;
  try {
    const result = await handler({ ...process, onResize });
    status = exitStatus(typeof result === 'number' ? checkCount('the exit code', result, 0, 255) : 0);
  } catch (error) {
    const message = `Internal error occurred: ${toError(error).message}`;
    status = { status: 'Failure', reason: 'InternalError', code: 500, message };
  }
  stdin.destroy();
  await Promise.allSettled([stdout, stderr].map((stream) => finished(stream.end())));
  await channels.send(PROCESS.status, Buffer.from(JSON.stringify({ metadata: {}, ...status })));
  channels.close();
}

function discard(): Writable {
  return new Writable({ write: (_chunk, _encoding, done) => done() }).on('error', () => {});
}

function resizes(channels: Channels): KubeletProcess['onResize'] {
  const listeners: ((size: TerminalSize) => void)[] = [];
  let size: TerminalSize | undefined;
  channels.listen(PROCESS.resize, (data) => {
    try {
      const { Width, Height, width = Width, height = Height } = JSON.parse(data.toString());
      size = { columns: width, rows: height };
    } catch {
      return;
    }
    for (const listener of listeners) listener(size);
  });
  return (listener) => {
    listeners.push(listener);
    if (size) listener(size);
  };
}

function exitStatus(code: number): object {
  if (code === 0) return { status: 'Success' };
  const details = { causes: [{ reason: 'ExitCode', message: String(code) }] };
  return { status: 'Failure', reason: 'NonZeroExitCode', message: `the command exited with code ${code}`, details };
}

/** Each port has a pair of channels, in the order of the request. */
export async function servePorts(
  channels: Channels,
  pod: Pod,
  ports: readonly number[],
  handler: NonNullable<KubeletOptions['portForward']>,
): Promise<void> {
  const forward = async (port: number, index: number): Promise<void> => {
    const [data, error] = [2 * index + PORT.data, 2 * index + PORT.error];
    const incoming = channels.readable(data);
    const prefix = Buffer.alloc(2);
    prefix.writeUInt16LE(port);
    for (const channel of [data, error]) void channels.send(channel, prefix);
    void channels.closed.then(() => incoming.finish());
    try {
      const peer: Duplex = await handler({ pod, port });
      // The peer still gets what the client sent before it left.
      void channels.closed
        .then(() => finished(peer, { readable: false }))
        .then(
          () => peer.destroy(),
          () => {},
        );
      incoming.pipe(peer);
      await pipeline(peer, channels.writable(data));
    } catch (thrown) {
      const message = `error forwarding port ${port} to pod ${pod.metadata.name}: ${toError(thrown).message}`;
      await channels.send(error, Buffer.from(message));
    }
    incoming.destroy();
  };
  await Promise.all(ports.map(forward));
  channels.close();
}
