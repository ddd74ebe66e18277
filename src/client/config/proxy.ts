import { BlockList, isIP } from 'node:net';
import { domainToASCII } from 'node:url';
import { ConfigError } from '../../core/errors.ts';

/** A proxy's address. It may hold a password, so an error names only where it came from. */
export function parseProxyUrl(text: string, subject: string): URL {
  const url = URL.parse(text.replace(/^socks5h:/i, 'socks5:'));
  if (!url?.hostname || !['http:', 'https:', 'socks5:'].includes(url.protocol)) {
    throw new ConfigError(`${subject} must be an http://, https:// or socks5:// URL`);
  }
  return url;
}

/**
 * The proxy that kubectl would take from the environment. Go's rules differ from those of curl and of npm's
 * libraries in ways that clusters rely on: CIDR ranges in NO_PROXY, and no proxy for loopback.
 */
export function proxyFromEnvironment(server: URL, env: NodeJS.ProcessEnv): URL | undefined {
  const secure = server.protocol === 'https:';
  const name = secure ? 'HTTPS_PROXY' : 'HTTP_PROXY';
  const proxy = env[name] || env[name.toLowerCase()];
  const host = unbracket(server.hostname);
  if (!proxy || host === 'localhost') return undefined;
  const port = server.port || (secure ? '443' : '80');
  const exemptions = ['127.0.0.0/8', '::1', ...(env.NO_PROXY || env.no_proxy || '').split(',')];
  if (exemptions.some((entry) => exempts(entry.trim().toLowerCase(), host, port))) return undefined;
  return parseProxyUrl(proxy.includes('://') ? proxy : `http://${proxy}`, name);
}

function exempts(entry: string, host: string, port: string): boolean {
  if (entry === '*') return true;
  const [, network, bits] = /^([^/]+)\/(\d+)$/.exec(entry) ?? [];
  if (network) return inRange(host, network, Number(bits));
  const [, name = entry, onlyPort] = /^(\[.*\]|[^:]*):(\d*)$/.exec(entry) ?? [];
  if (!name || (onlyPort && onlyPort !== port)) return false;
  if (isIP(host)) return inRange(host, unbracket(name));
  const domain = domainToASCII(name.replace(/^\*?\./, ''));
  return domain !== '' && (host.endsWith(`.${domain}`) || (host === domain && !/^\*?\./.test(name)));
}

function inRange(host: string, network: string, bits?: number): boolean {
  const family = isIP(network);
  const width = family === 4 ? 32 : 128;
  if (family === 0 || family !== isIP(host) || (bits ?? 0) > width) return false;
  const type = family === 4 ? 'ipv4' : 'ipv6';
  const range = new BlockList();
  range.addSubnet(network, bits ?? width, type);
  return range.check(host, type);
}

function unbracket(host: string): string {
  return host.replace(/^\[(.*)\]$/, '$1');
}
