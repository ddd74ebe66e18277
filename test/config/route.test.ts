import dns from 'node:dns';
import { inspect } from 'node:util';
import { ConfigError, ConfigMap, ConnectionError, InformerFactory } from 'kinform';
import { afterEach, beforeEach, describe, expect, test, vi } from 'vitest';
import { Authority } from '../../src/testing/authority.ts';
import { admin, adminUser, cluster, kubectlWhoami, namespace, open, plane, watchOneChange, whoami } from './cluster.ts';
import { base64, kubeconfigOf, scratch } from './fixtures.ts';
import { startProxy } from './proxies.ts';

const { host, port } = new URL(plane.url);
/** The environment's proxy is never used for loopback, so the server also goes by a name, which only this file resolves. */
const NAME = 'api.kinform.test';
const named = { server: `https://${NAME}:${port}`, 'tls-server-name': 'localhost' };
const save = (settings) => scratch().write('config', kubeconfigOf({ ...cluster, ...settings }, adminUser));
const openWith = (settings) => open({ kubeconfig: save(settings) });
const failure = (kube) => kube.request({ path: '/version', retry: false }).catch((error) => error);
const lookedUp = () => dns.lookup.mock.calls.some(([name]) => name === NAME);

async function expectWorking(kube) {
  expect((await whoami(kube)).username).toBe('admin');
  expect(await watchOneChange(kube)).toMatchObject({ state: 'synced', reconnects: 0 });
}

beforeEach(() => {
  const { lookup } = dns;
  vi.spyOn(dns, 'lookup').mockImplementation((_, ...rest) => lookup('127.0.0.1', ...rest));
  for (const name of ['HTTPS_PROXY', 'https_proxy', 'NO_PROXY', 'no_proxy']) vi.stubEnv(name, undefined);
});

afterEach(() => {
  vi.restoreAllMocks();
  vi.unstubAllEnvs();
});

describe.each(['http', 'https', 'socks5'])('a proxy-url of %s', (scheme) => {
  test('carries requests and watches, and resolves the name', async () => {
    const proxy = await startProxy(scheme);
    await expectWorking(await openWith({ ...named, 'proxy-url': proxy.url() }));
    expect(new Set(proxy.targets)).toEqual(new Set([`${NAME}:${port}`]));
    expect(lookedUp()).toBe(false);
  });

  test('takes a password, as under kubectl', async () => {
    const proxy = await startProxy(scheme, 'ann:p@ss:/');
    const kubeconfig = save({ 'proxy-url': proxy.url('ann:p%40ss%3A%2F') });
    const theirs = await kubectlWhoami(kubeconfig);
    proxy.targets.length = 0;
    expect(await whoami(await open({ kubeconfig }))).toEqual(theirs);
    expect(new Set(proxy.targets)).toEqual(new Set([host]));
  });

  test('that turns us away is named, without the password', async () => {
    const proxy = await startProxy(scheme, 'ann:right');
    const error = await failure(await openWith({ 'proxy-url': proxy.url('ann:SECRET') }));
    expect(error).toBeInstanceOf(ConnectionError);
    expect(error.message).toMatch(/through the proxy 127\.0\.0\.1:\d+: .*(407|Authentication failed)/);
    expect(inspect(error, { depth: 9 })).not.toContain('SECRET');
  });

  test('that drops its tunnels is dialled again by a watch', async () => {
    const proxy = await startProxy(scheme);
    const factory = new InformerFactory(await openWith({ 'proxy-url': proxy.url() }), { namespaces: [namespace] });
    const maps = factory.informer(ConfigMap);
    await factory.start();
    proxy.cut();
    const created = await admin.create(ConfigMap, { metadata: { namespace, name: `after-${scheme}` } });
    await maps.waitFor(created, Boolean);
    expect(proxy.targets.length).toBeGreaterThan(1);
  });
});

test('HTTPS_PROXY carries requests and watches, unless NO_PROXY or proxy-url says otherwise', async () => {
  const [ambient, chosen] = [await startProxy('http'), await startProxy('http')];
  vi.stubEnv('HTTPS_PROXY', ambient.url());
  // A slow connection gets a second dial beside it, so the number of tunnels is not fixed.
  const routeOf = async (settings) => {
    const kube = await openWith(settings);
    await expectWorking(kube);
    await kube.close();
    const [viaAmbient, viaChosen] = [ambient, chosen].map(({ targets }) => targets.splice(0).length > 0);
    return [viaAmbient, viaChosen, lookedUp()];
  };
  expect(await routeOf(named)).toEqual([true, false, false]);
  expect(await routeOf({ ...named, 'proxy-url': chosen.url() })).toEqual([false, true, false]);
  vi.stubEnv('NO_PROXY', 'example.com,.kinform.test');
  expect(await routeOf({ ...named, 'proxy-url': chosen.url() })).toEqual([false, true, false]);
  expect(await routeOf(named)).toEqual([false, false, true]);
});

describe("the server's certificate", () => {
  test.each([
    ['lacks the name in the address', async () => ({ server: named.server })],
    ['lacks the tls-server-name', async () => ({ 'tls-server-name': NAME })],
    [
      'comes from another authority',
      async () => ({ 'certificate-authority-data': base64((await Authority.create()).cert) }),
    ],
    ["is not among the system's", async () => ({ 'certificate-authority-data': undefined })],
  ])('is refused if it %s, for watches too', async (_, settings) => {
    const kube = await openWith(await settings());
    const error = await failure(kube);
    expect(error).toBeInstanceOf(ConfigError);
    expect(error.message).toMatch(/^cannot trust https:.*certificate-authority and tls-server-name$/);
    await expect(kube.watch(ConfigMap).next()).rejects.toThrow('cannot trust');
  });

  test('may come from any authority in a bundle', async () => {
    const bundle = (await (await Authority.create()).client('other', [])).cert + plane.ca;
    await expectWorking(await openWith({ 'certificate-authority-data': base64(bundle) }));
  });

  test('is not checked with insecure-skip-tls-verify', async () => {
    const unchecked = {
      server: named.server,
      'certificate-authority-data': undefined,
      'insecure-skip-tls-verify': true,
    };
    await expectWorking(await openWith(unchecked));
  });
});
