import { type IncomingHttpHeaders, type IncomingMessage, type ServerResponse, STATUS_CODES } from 'node:http';
import { constants, Http2ServerResponse } from 'node:http2';
import { type Agent, request as httpsRequest } from 'node:https';
import { Readable, type Writable } from 'node:stream';
import { setImmediate } from 'node:timers/promises';
import { MAX_RESPONSE_HEADERS } from '../../client/transport/http.ts';
import { abortable, Scope, sleep } from '../../core/abort.ts';
import { systemClock } from '../../core/clock.ts';
import type { Fault, ProxiedRequest, ScriptedResponse } from './faults.ts';

export interface Exchange {
  readonly record: ProxiedRequest & { status: number | undefined };
  readonly body: Buffer;
  readonly response: ServerResponse | Http2ServerResponse;
  readonly fault: Fault;
  readonly upstream: URL;
  readonly agent: Agent;
  /** Aborts when the client has gone. */
  readonly gone: AbortSignal;
  /** Aborts when the proxy stops. */
  readonly stopped: AbortSignal;
}

interface Answer {
  readonly status: number;
  readonly headers: IncomingHttpHeaders;
  readonly body: AsyncIterable<Uint8Array> | Iterable<Uint8Array>;
  readonly keepOpen?: boolean | undefined;
}

const MAX_LAGGING_PIECES = 100_000;

const HOP_BY_HOP = new Set([
  'connection',
  'host',
  'keep-alive',
  'te',
  'transfer-encoding',
  'upgrade',
  'content-length',
]);

/** Carries one request through its fault. Whatever fails on the way reaches the client as a broken exchange. */
export async function relay(exchange: Exchange): Promise<void> {
  const { record, fault, stopped, gone, response } = exchange;
  const scope = new Scope(stopped);
  try {
    if (fault.delayMs) await sleep(systemClock, fault.delayMs, stopped);
    if (fault.hang) return;
    const script = typeof fault.respond === 'function' ? fault.respond(record) : fault.respond;
    const answer = script ? scripted(script) : await forward(exchange, scope.signal);
    record.status = answer.status;
    if (fault.dropResponse) breakOff(response);
    else await abortable(deliver(fault.lagMs ? lagged(answer, fault.lagMs, scope.signal) : answer, exchange), gone);
  } catch {
    breakOff(response);
  } finally {
    scope.abort();
    scope.dispose();
  }
}

export function breakOff(response: Exchange['response']): void {
  if (!(response instanceof Http2ServerResponse)) response.destroy();
  // Closing with a code would first end the body cleanly, and the client could take it for complete.
  else
    response.stream.destroy(
      Object.assign(new Error('broken by the proxy'), { code: constants.NGHTTP2_INTERNAL_ERROR }),
    );
}

function endToEnd(headers: ProxiedRequest['headers']): IncomingHttpHeaders {
  return Object.fromEntries(Object.entries(headers).filter(([name]) => !name.startsWith(':') && !HOP_BY_HOP.has(name)));
}

function scripted({ status, headers = {}, body, keepOpen }: ScriptedResponse): Answer {
  const message = STATUS_CODES[status] ?? '';
  const reason = message.replaceAll(' ', '');
  const content = body ?? { apiVersion: 'v1', kind: 'Status', status: 'Failure', code: status, reason, message };
  const bytes =
    content instanceof Uint8Array
      ? content
      : Buffer.from(typeof content === 'string' ? content : `${JSON.stringify(content)}\n`);
  const named = Object.fromEntries(new Headers(headers));
  return { status, headers: { 'content-type': 'application/json', ...named }, body: [bytes], keepOpen };
}

async function forward({ record, body, upstream, agent }: Exchange, signal: AbortSignal): Promise<Answer> {
  const headers = { ...endToEnd(record.headers), ...(body.length > 0 && { 'content-length': body.length }) };
  const { hostname, port } = upstream;
  const reply = await new Promise<IncomingMessage>((resolve, reject) => {
    const options = {
      hostname,
      port,
      path: record.url,
      method: record.method,
      headers,
      agent,
      maxHeaderSize: MAX_RESPONSE_HEADERS.bytes,
    };
    const request = httpsRequest(options, resolve).on('error', reject);
    request.maxHeadersCount = MAX_RESPONSE_HEADERS.count;
    request.end(body);
    // A finished request has handed its socket back, and destroying it then does nothing.
    signal.addEventListener('abort', () => request.destroy());
  });
  reply.on('error', () => {});
  return { status: reply.statusCode ?? 502, headers: endToEnd(reply.headers), body: reply };
}

/** The body is read on while earlier pieces wait, so the delays do not add up. */
function lagged(answer: Answer, lagMs: number, signal: AbortSignal): Answer {
  const late = (piece: Uint8Array): Promise<Uint8Array> => sleep(systemClock, lagMs, signal).then(() => piece);
  return { ...answer, body: Readable.from(answer.body).map(late, { concurrency: MAX_LAGGING_PIECES }) };
}

async function deliver({ status, headers, body, keepOpen }: Answer, { response, fault }: Exchange): Promise<void> {
  const { chunkBytes = Infinity, cutAfterBytes = Infinity } = fault;
  if (response instanceof Http2ServerResponse) response.writeHead(status, headers);
  // An empty write sends the headers byte for byte. On Node 20, flushHeaders would encode them as UTF-8 again.
  else response.writeHead(status, headers).write(Buffer.alloc(0));
  let left = cutAfterBytes;
  for await (const chunk of left > 0 ? body : []) {
    for (let start = 0; start < chunk.length && left > 0; start += chunkBytes) {
      const piece = chunk.subarray(start, start + Math.min(chunkBytes, left));
      left -= piece.length;
      await write(response, piece);
      if (chunkBytes !== Infinity) await setImmediate();
    }
    if (left === 0) break;
  }
  if (!keepOpen) response.end();
}

function write(response: Writable, bytes: Uint8Array): Promise<void> {
  return new Promise((resolve, reject) => response.write(bytes, (error) => (error ? reject(error) : resolve())));
}
