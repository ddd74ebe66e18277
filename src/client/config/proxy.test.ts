import { expect, test } from 'vitest';
import { proxyFromEnvironment } from './proxy.ts';

const HTTPS_PROXY = 'http://127.0.0.1:3128/';

test.each([
  ['api.example.com', '', true],
  ['api.example.com', '*', false],
  ['api.example.com', 'other.org, EXAMPLE.com', false],
  ['example.com', 'example.com', false],
  ['example.com', '.example.com', true],
  ['api.example.com', '*.example.com', false],
  ['badexample.com', 'example.com', true],
  ['example.com', 'example.com:443', false],
  ['example.com:6443', 'example.com:443', true],
  ['192.0.2.1', '192.0.2.0/24', false],
  ['192.0.2.1', '192.0.2.128/25,2.1,192.0.2.1/99', true],
  ['192.0.2.1:6443', '192.0.2.1:6443', false],
  ['[2001:db8::1]', '2001:db8::/32', false],
  ['[2001:db8::1]', '2001:db8:0::1', false],
  ['[2001:db8::1]:6443', '[2001:db8::1]:443', true],
  ['localhost', '', false],
  ['127.0.0.2', '', false],
  ['[::1]', '', false],
])('%s with NO_PROXY=%j is proxied: %s', (host, NO_PROXY, proxied) => {
  const proxy = proxyFromEnvironment(new URL(`https://${host}`), { HTTPS_PROXY, NO_PROXY });
  expect(proxy?.href).toBe(proxied ? HTTPS_PROXY : undefined);
});

test('each scheme has its own variable, in either case, and a proxy with no scheme is HTTP', () => {
  const [secure, plain] = [new URL('https://example.com'), new URL('http://example.com')];
  expect(proxyFromEnvironment(plain, { HTTPS_PROXY })).toBeUndefined();
  expect(proxyFromEnvironment(secure, { HTTP_PROXY: HTTPS_PROXY })).toBeUndefined();
  expect(proxyFromEnvironment(plain, { http_proxy: '127.0.0.1:3128' })?.href).toBe(HTTPS_PROXY);
  expect(proxyFromEnvironment(secure, { https_proxy: 'socks5h://127.0.0.1' })?.protocol).toBe('socks5:');
  expect(proxyFromEnvironment(secure, { HTTPS_PROXY, no_proxy: 'example.com' })).toBeUndefined();
});
