import { X509Certificate } from 'node:crypto';
import { once } from 'node:events';
import http from 'node:http';
import net from 'node:net';
import tls from 'node:tls';
import { urlToHttpOptions } from 'node:url';
import { abortable } from '../../core/abort.ts';
import { ConfigError, toError } from '../../core/errors.ts';
import type { ClusterConfig, Credential } from '../config/config.ts';
import { withoutExpired } from '../config/pem.ts';
import { ConnectionError } from '../errors.ts';

interface Address {
  readonly host: string;
  readonly port: number;
}

/** How to reach a server, and whom to trust on the way. */
export interface Route extends Pick<ClusterConfig, 'server' | 'proxy' | 'ca' | 'rereadCa' | 'insecure' | 'serverName'> {
  /** What an error advises if the server is not trusted. The default suits an API server. */
  readonly trustAdvice?: string | undefined;
}

type Trust = Pick<tls.ConnectionOptions, 'secureContext' | 'rejectUnauthorized'>;

/**
 * Opens a socket to a server: through the proxy if there is one, and with TLS for an https server.
 * Nothing is written to a TLS peer until its certificate has passed the check.
 */
export async function dial(
  route: Route,
  credential: Credential,
  protocols: string[],
  signal: AbortSignal,
): Promise<net.Socket> {
  const { server, proxy } = route;
  const address = addressOf(server);
  let socket: net.Socket | undefined;
  try {
    const ca = route.rereadCa ? await abortable(route.rereadCa(), signal) : route.ca;
    const trusted = (): Trust => trust(ca, route.insecure, credential);
    if (proxy?.protocol === 'socks5:') {
      socket = await viaSocks(proxy, address, signal);
    } else if (proxy) {
      socket = await viaConnect(proxy, address, trusted, signal);
    } else {
      socket = net.connect(address);
      await once(socket, 'connect', { signal });
    }
    socket.setNoDelay(true).setKeepAlive(true, 30_000);
    if (server.protocol !== 'https:') return socket;
    socket = tls.connect({ socket, ...peer(route.serverName ?? address.host), ...trusted(), ALPNProtocols: protocols });
    await once(socket, 'secureConnect', { signal });
    return socket;
  } catch (thrown) {
    socket?.on('error', () => {}).destroy();
    if (thrown instanceof ConfigError) throw thrown;
    const cause = toError(signal.aborted ? signal.reason : thrown);
    if (socket instanceof tls.TLSSocket && socket.authorizationError) {
      const advice = route.trustAdvice ?? "check the cluster's certificate-authority and tls-server-name";
      throw new ConfigError(`cannot trust ${server.origin}: ${cause.message}; ${advice}`, { cause });
    }
    const through = proxy ? ` through the proxy ${proxy.host}` : '';
    const why = cause.message || (cause as NodeJS.ErrnoException).code;
    throw new ConnectionError(`no connection to ${server.origin}${through}: ${why}`, false, { cause });
  }
}

/** As in kubectl, the cluster's TLS settings serve for an https proxy too. */
function trust(ca: string | undefined, insecure: boolean | undefined, { cert, key }: Credential): Trust {
  try {
    // Go trusts each certificate that it is given. By default, OpenSSL trusts only a chain that ends in a root.
    const authorities = ca && { ca: withoutExpired(ca, Date.now()), allowPartialTrustChain: true };
    const secureContext = tls.createSecureContext({ ...authorities, cert, key });
    return { secureContext, rejectUnauthorized: !insecure };
  } catch (cause) {
    throw new ConfigError(`cannot use the client certificate and key: ${toError(cause).message}`, { cause });
  }
}

/** The TLS options for a peer whose certificate must have `name`. */
function peer(name: string): tls.ConnectionOptions {
  return {
    host: name,
    servername: net.isIP(name) ? undefined : name,
    checkServerIdentity: (_, { raw }) => checkName(name, new X509Certificate(raw)),
  };
}

function checkName(name: string, certificate: X509Certificate): Error | undefined {
  if (hasName(certificate, name)) return undefined;
  const names = certificate.subjectAltName ?? 'no subject alternative name';
  const error = new Error(`its certificate is not for ${name}, but has ${names}`);
  return Object.assign(error, { code: 'ERR_TLS_CERT_ALTNAME_INVALID' });
}

/** Go's rule. Node's own also accepts a common name, and a wildcard such as `api*.example.com`. */
function hasName(certificate: X509Certificate, name: string): boolean {
  // OpenSSL takes a leading dot to mean any subdomain. It throws on a NUL or an IPv6 zone, where no caller could catch.
  if (/^\.|[\0%]/.test(name)) return false;
  if (net.isIP(name)) return Boolean(certificate.checkIP(name));
  const host = name.replace(/\.$/, '');
  const spellings = [host, host.replace(/^[^.]+(?=\.)/, '*')];
  return spellings.some((spelling) => certificate.checkHost(spelling, { subject: 'never', wildcards: false }));
}

function addressOf(url: URL, defaultPort = url.protocol === 'https:' ? 443 : 80): Address {
  const { hostname, port } = urlToHttpOptions(url);
  return { host: hostname ?? '', port: Number(port ?? defaultPort) };
}

async function viaConnect(
  proxy: URL,
  { host, port }: Address,
  trusted: () => Trust,
  signal: AbortSignal,
): Promise<net.Socket> {
  const target = `${net.isIPv6(host) ? `[${host}]` : host}:${port}`;
  const { auth } = urlToHttpOptions(proxy);
  const address = addressOf(proxy);
  const secure = proxy.protocol === 'https:';
  const socket = secure ? tls.connect({ ...address, ...peer(address.host), ...trusted() }) : net.connect(address);
  try {
    await once(socket, secure ? 'secureConnect' : 'connect', { signal });
    const login = auth && { 'proxy-authorization': `Basic ${Buffer.from(auth).toString('base64')}` };
    const request = http.request({
      createConnection: () => socket,
      method: 'CONNECT',
      path: target,
      headers: { host: target, ...login },
      signal,
    });
    const [response] = (await once(request.end(), 'connect')) as [http.IncomingMessage];
    if (response.statusCode !== 200) throw new Error(`it answered CONNECT with HTTP ${response.statusCode}`);
    return socket;
  } catch (error) {
    socket.on('error', () => {}).destroy();
    throw error;
  }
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
