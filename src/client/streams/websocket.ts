import type { IncomingMessage } from 'node:http';
import type { Socket } from 'node:net';
import { type ClientOptions, WebSocket } from 'ws';
import { onAbort } from '../../core/abort.ts';
import { every, systemClock } from '../../core/clock.ts';
import { toError } from '../../core/errors.ts';
import { MAX_EVENT_BYTES } from '../../core/limits.ts';
import type { Kube } from '../client.ts';
import { silenceDeadline } from '../deadline.ts';
import { type Action, ConnectionError, describe, ForbiddenError, fromWebhook } from '../errors.ts';
import type { Target } from '../paths.ts';
import type { HttpRequest, HttpResponse, Upgrade } from '../transport/http.ts';
import { Channels } from './channels.ts';

/** After this many silent periods, of which the first ends with a ping, the connection is taken to be dead. */
const SILENT_PERIODS = 5;

/** Opens a WebSocket that lasts until `signal` aborts. The request is repeated only after a 401, when nothing has run. */
export async function openChannels(
  kube: Kube,
  target: Target,
  protocols: string[],
  signal: AbortSignal,
  guard?: () => void,
): Promise<Channels> {
  const { healthTimeoutMs } = kube.connection;
  let opened: WebSocket | undefined;
  const upgrade: Upgrade = async (request, dial) => {
    const socket = await dial(request.signal).catch((error) => {
      throw signal.aborted ? signal.reason : error;
    });
    try {
      guard?.();
      opened = connect(socket, new URL(kube.server).host, request, protocols, healthTimeoutMs);
    } catch (error) {
      socket.destroy();
      throw error;
    }
    opened.once('open', () => keepAlive(opened as WebSocket, socket, healthTimeoutMs));
    return handshake(opened, signal, healthTimeoutMs);
  };
  await kube.connection.open({ ...target, method: 'GET', accept: '*/*', upgrade }, signal).catch(withVerbAdvice);
  return new Channels(opened as WebSocket);
}

export function connectionLost(action: Action, when: string, cause: Error | undefined): ConnectionError {
  const why = cause ? `: ${cause.message}` : '';
  return new ConnectionError(`cannot ${describe(action)}: the connection was lost${when}${why}`, true, { cause });
}

/** From Kubernetes 1.35 the server checks `create` after `get`, and its refusal does not name that verb. */
export function withVerbAdvice(error: unknown): never {
  const isByAuthorizer = error instanceof ForbiddenError && error.reason === 'Forbidden' && !fromWebhook(error);
  if (isByAuthorizer && !/denied request|cannot impersonate/.test(error.message)) {
    error.message += `; ${error.action.resource} needs the verb "get", and from Kubernetes 1.35 also "create"`;
  }
  throw error;
}

function connect(socket: Socket, host: string, request: HttpRequest, protocols: string[], ms: number): WebSocket {
  const options = {
    createConnection: () => socket,
    headers: { ...request.headers, host },
    perMessageDeflate: false,
    maxPayload: MAX_EVENT_BYTES,
    closeTimeout: ms,
  };
  // The socket already has its TLS, so the scheme is always `ws`.
  return new WebSocket(`ws://${host}${request.path}`, protocols, options as ClientOptions);
}

function handshake(webSocket: WebSocket, signal: AbortSignal, timeoutMs: number): Promise<HttpResponse> {
  return new Promise((resolve, reject) => {
    const lost = (cause: unknown): unknown =>
      signal.aborted
        ? signal.reason
        : new ConnectionError(`the connection was lost: ${toError(cause).message}`, true, { cause });
    const { lift } = silenceDeadline(timeoutMs, () => {
      reject(lost(new Error(`no response came within ${timeoutMs} ms`)));
      webSocket.terminate();
    });
    async function* bodyOf(response: IncomingMessage): AsyncGenerator<Buffer> {
      try {
        yield* response;
      } catch (error) {
        throw lost(error);
      } finally {
        webSocket.terminate();
      }
    }
    webSocket.on('error', (error) => reject(lost(error)));
    webSocket.once('unexpected-response', (_, response) => {
      const { statusCode = 0, headers } = response;
      if (statusCode >= 300) return resolve({ status: statusCode, headers, body: bodyOf(response) });
      reject(new ConnectionError(`the answer was HTTP ${statusCode}; a proxy may not pass WebSockets on`, true));
      webSocket.terminate();
    });
    webSocket.once('open', () => {
      lift();
      // Messages wait until the channels have their streams.
      webSocket.pause();
      resolve({ status: 101, headers: {}, body: (async function* (): AsyncGenerator<Buffer> {})() });
    });
    const unlisten = onAbort(signal, () => webSocket.terminate());
    webSocket.once('close', () => {
      lift();
      unlisten();
    });
  });
}

/**
 * Pings a silent connection, so that proxies keep it open and a dead one is noticed. The server answers a ping only
 * after the process has read all earlier input, so silence proves nothing while input may be waiting.
 */
function keepAlive(webSocket: WebSocket, socket: Socket, periodMs: number): void {
  let bytesRead = socket.bytesRead;
  let silentPeriods = 0;
  let pingBytes = 0;
  // A ping carries the count of the other bytes before it, so its pong says how many the server has taken.
  let confirmed = socket.bytesWritten;
  webSocket.on('pong', (payload) => {
    confirmed = Number(payload.toString());
  });
  const stop = every(systemClock, periodMs, () => {
    silentPeriods = webSocket.isPaused || socket.bytesRead > bytesRead ? 0 : silentPeriods + 1;
    bytesRead = socket.bytesRead;
    const written = socket.bytesWritten - pingBytes;
    if (silentPeriods >= SILENT_PERIODS && confirmed === written) {
      webSocket.emit(
        'error',
        new Error(`the server did not answer a ping within ${(SILENT_PERIODS - 1) * periodMs} ms`),
      );
      webSocket.terminate();
    } else if (silentPeriods > 0) {
      webSocket.ping(String(written));
      pingBytes = socket.bytesWritten - written;
    }
  });
  webSocket.once('close', stop);
}
