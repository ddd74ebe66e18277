import { once } from 'node:events';
import http from 'node:http';
import https from 'node:https';
import net from 'node:net';
import tls from 'node:tls';
import { urlToHttpOptions } from 'node:url';
import { abortable } from '../../core/abort.ts';
import { ConfigError, toError } from '../../core/errors.ts';
import type { ClusterConfig, Credential } from '../config/config.ts';
import { ConnectionError } from '../errors.ts';

interface Address {
  readonly host: string;
  readonly port: number;
}

type Trust = Pick<tls.ConnectionOptions, 'secureContext' | 'rejectUnauthorized'>;

/** Opens a socket to the API server: through the proxy if there is one, and with TLS for an https server. */
export async function dial(
  config: ClusterConfig,
  credential: Credential,
  protocols: string[],
  signal: AbortSignal,
): Promise<net.Socket> {
  const { server, proxy } = config;
  const address = addressOf(server, server.protocol === 'https:' ? 443 : 80);
  let socket: net.Socket | undefined;
  try {
    if (proxy?.protocol === 'socks5:') {
      socket = await viaSocks(proxy, address, signal);
    } else if (proxy) {
      socket = await viaConnect(proxy, address, trust(config, credential), signal);
    } else {
      socket = net.connect(address);
      await once(socket, 'connect', { signal });
    }
    socket.setNoDelay(true).setKeepAlive(true, 30_000);
    if (server.protocol !== 'https:') return socket;
    const name = config.serverName ?? address.host;
    socket = tls.connect({
      socket,
      host: name,
      servername: net.isIP(name) ? undefined : name,
      ...trust(config, credential),
      ALPNProtocols: protocols,
    });
    await once(socket, 'secureConnect', { signal });
    return socket;
  } catch (thrown) {
    socket?.on('error', () => {}).destroy();
    if (thrown instanceof ConfigError) throw thrown;
    const cause = toError(signal.aborted ? signal.reason : thrown);
    if (socket instanceof tls.TLSSocket && socket.authorizationError) {
      const advice = "check the cluster's certificate-authority and tls-server-name";
      throw new ConfigError(`cannot trust ${server.origin}: ${cause.message}; ${advice}`, { cause });
    }
    const route = proxy ? ` through the proxy ${proxy.host}` : '';
    const why = cause.message || (cause as NodeJS.ErrnoException).code;
    throw new ConnectionError(`no connection to ${server.origin}${route}: ${why}`, false, { cause });
  }
}

/** As in kubectl, the cluster's TLS settings serve for an https proxy too. */
function trust({ ca, insecure }: ClusterConfig, { cert, key }: Credential): Trust {
  try {
    return { secureContext: tls.createSecureContext({ ca, cert, key }), rejectUnauthorized: !insecure };
  } catch (cause) {
    throw new ConfigError(`cannot use the client certificate and key: ${toError(cause).message}`, { cause });
  }
}

function addressOf(url: URL, defaultPort: number): Address {
  const { hostname, port } = urlToHttpOptions(url);
  return { host: hostname ?? '', port: Number(port ?? defaultPort) };
}

async function viaConnect(
  proxy: URL,
  { host, port }: Address,
  trusted: Trust,
  signal: AbortSignal,
): Promise<net.Socket> {
  const target = `${net.isIPv6(host) ? `[${host}]` : host}:${port}`;
  const { auth, hostname, port: proxyPort } = urlToHttpOptions(proxy);
  const request = (proxy.protocol === 'https:' ? https : http).request({
    ...trusted,
    hostname,
    port: proxyPort,
    servername: net.isIP(hostname ?? '') ? '' : (hostname ?? ''),
    method: 'CONNECT',
    path: target,
    headers: { host: target, ...(auth && { 'proxy-authorization': `Basic ${Buffer.from(auth).toString('base64')}` }) },
    agent: false,
    signal,
  });
  const [response, socket] = (await once(request.end(), 'connect')) as [http.IncomingMessage, net.Socket];
  if (response.statusCode === 200) return socket;
  socket.destroy();
  throw new Error(`it answered CONNECT with HTTP ${response.statusCode}`);
}

async function viaSocks(proxy: URL, destination: Address, signal: AbortSignal): Promise<net.Socket> {
  const { SocksClient } = await import('../../vendor/socks.ts');
  const address = addressOf(proxy, 1080);
  const socket = net.connect(address);
  try {
    await once(socket, 'connect', { signal });
    const [userId, password] = [proxy.username, proxy.password].map(decodeURIComponent);
    const tunnel = SocksClient.createConnection({
      command: 'connect',
      proxy: { ...address, type: 5, userId, password },
      destination,
      existing_socket: socket,
    });
    return (await abortable(tunnel, signal)).socket;
  } catch (error) {
    socket.destroy();
    // The library's error holds its options, with the password among them.
    throw new Error(toError(error).message);
  }
}
