import { unescape as percentDecode } from 'node:querystring';
import type { ClusterConfig } from './config.ts';
import type { Fields } from './fields.ts';
import { checkAuthority, readPem, rereadingAuthority } from './pem.ts';
import { parseProxyUrl, proxyFromEnvironment } from './proxy.ts';
import type { Surroundings } from './refreshing.ts';

export type Endpoint = Pick<
  ClusterConfig,
  'server' | 'ca' | 'rereadCa' | 'insecure' | 'serverName' | 'proxy' | 'disableCompression'
>;

export interface Address {
  readonly server: URL;
  /** The user and password that were written in the URL. */
  readonly login: { readonly username: string; readonly password: string } | undefined;
}

/** As in kubectl, an address with no scheme is plain HTTP. Undefined if `text` is no address. */
export function parseAddress(text: string): Address | undefined {
  const url = URL.parse(text.includes('://') ? text : `http://${text}`);
  if (!url || (url.protocol !== 'https:' && url.protocol !== 'http:')) return undefined;
  const login = { username: percentDecode(url.username), password: percentDecode(url.password) };
  return { server: new URL(url.origin + url.pathname), login: login.username ? login : undefined };
}

/** How to reach `server` with a cluster's settings. */
export async function endpointOf(cluster: Fields, server: URL, { env, logger }: Surroundings): Promise<Endpoint> {
  const proxyUrl = cluster.text('proxy-url');
  const proxy = proxyUrl
    ? parseProxyUrl(proxyUrl, `"proxy-url" of ${cluster.subject}`)
    : proxyFromEnvironment(server, env);
  const disableCompression = cluster.flag('disable-compression');
  if (server.protocol === 'http:') return { server, proxy, disableCompression };
  const pem = await readPem(cluster, 'certificate-authority');
  const insecure = cluster.flag('insecure-skip-tls-verify');
  if (pem && insecure)
    throw cluster.error('a certificate authority and "insecure-skip-tls-verify" are both set; keep one');
  const subject = `the certificate authority of ${cluster.subject}`;
  const ca = pem === undefined ? undefined : checkAuthority(pem, subject);
  const path = cluster.path('certificate-authority');
  const rereadCa = ca && path ? rereadingAuthority(path, ca, subject, logger) : undefined;
  return { server, proxy, disableCompression, ca, rereadCa, insecure, serverName: cluster.text('tls-server-name') };
}

/** The `spec.cluster` of an ExecCredential. */
export function describeCluster(cluster: Fields, endpoint: Endpoint): object {
  const { server, ca, insecure, serverName, disableCompression } = endpoint;
  const extension = cluster
    .children('extensions')
    .find((item) => item.text('name') === 'client.authentication.k8s.io/exec');
  const described = {
    server: server.href.replace(/\/$/, ''),
    'tls-server-name': serverName,
    'insecure-skip-tls-verify': insecure || undefined,
    'certificate-authority-data': ca && Buffer.from(ca).toString('base64'),
    'proxy-url': cluster.text('proxy-url'),
    'disable-compression': disableCompression || undefined,
    config: extension?.raw('extension') ?? null,
  };
  try {
    return JSON.parse(JSON.stringify(described));
  } catch {
    throw cluster.error('its exec extension contains itself');
  }
}
