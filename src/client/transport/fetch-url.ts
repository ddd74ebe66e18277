import http from 'node:http';
import { Scope } from '../../core/abort.ts';
import { systemClock } from '../../core/clock.ts';
import { proxyFromEnvironment } from '../config/proxy.ts';
import { dial, type Route } from './dial.ts';

export interface FetchOptions extends Pick<Route, 'ca' | 'trustAdvice'> {
  /** Has the proxy variables. */
  readonly env: NodeJS.ProcessEnv;
  readonly headers?: Readonly<Record<string, string>> | undefined;
  /** Makes the request a POST. */
  readonly body?: string | undefined;
  /** Ends the exchange, also while its body is being read. */
  readonly signal?: AbortSignal | undefined;
}

const REDIRECTS = [301, 302, 303, 307, 308];
const MAX_REDIRECTS = 10;
const CONNECT_TIMEOUT_MS = 30_000;
const IDLE_TIMEOUT_MS = 300_000;

/**
 * Sends one request to a server other than the API server. Node's `fetch` takes neither a proxy nor a CA.
 * A GET follows redirects, each through the proxy for its own URL, so its headers must hold no secret.
 * A POST follows none. The caller reads or destroys the response.
 */
export async function fetchUrl(first: URL, options: FetchOptions): Promise<http.IncomingMessage> {
  let url = first;
  for (let redirects = 0; redirects <= MAX_REDIRECTS; redirects++) {
    const response = await send(url, options);
    const { location } = response.headers;
    if (options.body !== undefined || !location || !REDIRECTS.includes(response.statusCode ?? 0)) return response;
    response.destroy();
    const next = URL.parse(location, url.href);
    if (!next || (url.protocol === 'https:' && next.protocol !== 'https:')) {
      throw new Error(`${url.origin} redirects to what is not an https:// URL`);
    }
    url = next;
  }
  throw new Error(`it redirects more than ${MAX_REDIRECTS} times`);
}

async function send(url: URL, options: FetchOptions): Promise<http.IncomingMessage> {
  const { env, ca, trustAdvice, headers, body, signal } = options;
  if (url.protocol !== 'https:' && url.protocol !== 'http:') throw new Error('its URL is not https:// or http://');
  if (url.username || url.password) throw new Error('its URL holds a login');
  const route = { server: url, proxy: proxyFromEnvironment(url, env), ca, trustAdvice };
  const connecting = new Scope(signal);
  connecting.deadline(systemClock, CONNECT_TIMEOUT_MS, () => new Error(`no answer within ${CONNECT_TIMEOUT_MS} ms`));
  const socket = await dial(route, {}, ['http/1.1'], connecting.signal).finally(() => connecting.dispose());
  socket.setTimeout(IDLE_TIMEOUT_MS, () => socket.destroy(new Error(`nothing came for ${IDLE_TIMEOUT_MS} ms`)));
  return new Promise((resolve, reject) => {
    const request = http.request({
      createConnection: () => socket,
      method: body === undefined ? 'GET' : 'POST',
      path: url.pathname + url.search,
      headers: { 'user-agent': 'kinform', ...headers, host: url.host },
      signal,
    });
    request.on('response', resolve).on('error', reject).end(body);
  });
}
