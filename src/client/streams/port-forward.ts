import { once } from 'node:events';
import { type AddressInfo, createServer, type Socket } from 'node:net';
import { finished } from 'node:stream/promises';
import { Pod } from '../../api/builtins.ts';
import type { ObjectRef } from '../../api/key.ts';
import { onAbort, Scope } from '../../core/abort.ts';
import { every, systemClock } from '../../core/clock.ts';
import { toError, UsageError } from '../../core/errors.ts';
import { Listeners } from '../../core/listeners.ts';
import { checkCount } from '../../core/numbers.ts';
import { checkFunction, checkKnown } from '../../core/options.ts';
import { readBytes } from '../body.ts';
import type { Kube } from '../client.ts';
import { ApiError, apiError } from '../errors.ts';
import { objectTarget, type Target } from '../paths.ts';
import { type Channels, PORT, V4 } from './channels.ts';
import type { PortForward, PortForwardOptions } from './options.ts';
import { connectionLost, openChannels, withVerbAdvice } from './websocket.ts';

const PORT_PREFIX_BYTES = 2;
const MAX_ERROR_LENGTH = 4096;
/** The protocol cannot pass a half-close on. After one, the pod's answer is relayed until it pauses for this long. */
const LINGER_MS = 2000;

export async function portForward(
  kube: Kube,
  ref: ObjectRef,
  port: number,
  options: PortForwardOptions,
): Promise<PortForward> {
  checkKnown('portForward', options, ['host', 'localPort', 'onError', 'signal']);
  const warn = (err: Error): void => kube.logger.warn({ err }, 'a forwarded connection failed');
  const { host = '127.0.0.1', localPort = 0, onError = warn, signal } = options;
  checkCount('port', port, 1, 65_535);
  checkCount('localPort', localPort, 0, 65_535);
  // Node takes an empty host for every interface.
  if (typeof host !== 'string' || host === '') throw new UsageError('host must be an address, such as "127.0.0.1"');
  const failures = new Listeners<Error>((err) => kube.logger.error({ err }, 'the onError of a port-forward failed'));
  failures.add(checkFunction('onError', onError));
  const { path, action } = objectTarget('get', Pod, ref, 'portforward');
  const target = { path: `${path}?ports=${port}`, action };
  await checkAccess(kube, target, signal);

  const server = createServer({ allowHalfOpen: true, noDelay: true });
  await once(server.listen(localPort, host), 'listening');
  const address = server.address() as AddressInfo;
  const scope = new Scope(signal, kube.closed);
  server.on('error', (error) => failures.emit(error));
  server.on('connection', (socket) => {
    forward(kube, target, socket, scope.signal).catch((error) => failures.emit(toError(error)));
  });
  const closed = new Promise<void>((resolve) => onAbort(scope.signal, () => server.close(() => resolve())));
  void closed.then(() => scope.dispose());
  scope.signal.throwIfAborted();
  const close = (): Promise<void> => {
    scope.abort();
    return closed;
  };
  return { host: address.address, port: address.port, close, [Symbol.asyncDispose]: close };
}

/** The server checks the Role and finds the pod before it asks for an upgrade, so this opens nothing in the pod. */
async function checkAccess(kube: Kube, target: Target, signal: AbortSignal | undefined): Promise<void> {
  await kube.connection.call({ ...target, method: 'GET' }, { signal }, readBytes).catch((error) => {
    const wantsUpgrade = error instanceof ApiError && error.code === 400 && /upgrade/i.test(error.status.message ?? '');
    if (!wantsUpgrade) withVerbAdvice(error);
  });
}

/** One WebSocket carries one connection. It rejects for a failure on the pod's side, and resets the local socket. */
async function forward(kube: Kube, target: Target, socket: Socket, parent: AbortSignal): Promise<void> {
  const scope = new Scope(parent);
  // A plain close would tell the local program that it has the whole answer.
  const reset = (): void => void (socket.writableEnded ? socket.destroy() : socket.resetAndDestroy());
  const unlisten = onAbort(parent, reset);
  socket.on('error', () => {});
  socket.once('close', () => {
    unlisten();
    scope.abort();
    scope.dispose();
  });
  try {
    await relay(await openChannels(kube, target, [V4], scope.signal), socket, target);
  } catch (error) {
    if (scope.signal.aborted || socket.destroyed) return;
    reset();
    throw error;
  }
}

async function relay(channels: Channels, socket: Socket, { action }: Target): Promise<void> {
  const fromPod = channels.readable(PORT.data, PORT_PREFIX_BYTES);
  let report = Buffer.alloc(0);
  channels.listen(PORT.error, (data) => {
    report = Buffer.concat([report, data]).subarray(0, MAX_ERROR_LENGTH);
  });
  let stopLingering = (): void => {};
  const toPod = channels.writable(PORT.data, async () => {
    let relayed = socket.bytesWritten;
    stopLingering = every(systemClock, LINGER_MS, () => {
      if (socket.bytesWritten === relayed && !socket.writableNeedDrain) channels.close();
      relayed = socket.bytesWritten;
    });
  });
  socket.pipe(toPod);
  fromPod.pipe(socket, { end: false });
  const cause = await channels.closed;
  socket.unpipe(toPod).resume();
  toPod.destroy();
  stopLingering();
  fromPod.finish();
  await Promise.race([finished(fromPod), finished(socket)]);
  const message = report.subarray(PORT_PREFIX_BYTES).toString();
  if (message) throw apiError(action, { code: 500, message });
  if (cause) throw connectionLost(action, '', cause);
  socket.end();
}
