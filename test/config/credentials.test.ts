import { delimiter } from 'node:path';
import { inspect } from 'node:util';
import { ConfigError, ConfigMap, ForbiddenError, InformerFactory, UnauthorizedError } from 'kinform';
import { FakeClock } from 'kinform/testing';
import { afterEach, describe, expect, test, vi } from 'vitest';
import { stringify } from 'yaml';
import { Authority } from '../../src/testing/authority.ts';
import { freshNamespace, uniqueName } from '../support/plane.ts';
import {
  account,
  admin,
  adminUser,
  cluster,
  kubectlWhoami,
  namespace,
  open,
  plane,
  userOf,
  watchOneChange,
  whoami,
} from './cluster.ts';
import { base64, execCredential, execOf, jwtUntil, kubeconfigOf, pluginScript, scratch } from './fixtures.ts';

const [ann, bob] = await Promise.all([account(), account()]);
const authority = new Authority(plane.address.authority);
const carol = await authority.client('carol', ['dev']);
const inline = ({ cert, key }) => ({ 'client-certificate-data': base64(cert), 'client-key-data': base64(key) });
const nameOf = async (kube) => (await whoami(kube)).username;

afterEach(() => vi.unstubAllEnvs());

test.each([
  ['a token', { token: ann.token }, ann.username],
  ['a client certificate', inline(carol), 'carol'],
])('a kubeconfig given as text signs in with %s', async (_, user, username) => {
  vi.stubEnv('KUBECONFIG', plane.kubeconfig);
  expect(await nameOf(await open({ kubeconfigText: stringify(kubeconfigOf(cluster, user)) }))).toBe(username);
});

describe('the server takes kinform and kubectl for the same user', () => {
  async function expectBoth(paths, expected) {
    vi.stubEnv('KUBECONFIG', paths);
    const ours = await whoami(await open());
    expect(ours).toMatchObject(expected);
    expect(ours).toEqual(await kubectlWhoami(paths));
  }
  const as = {
    as: 'zoë',
    'as-uid': '42',
    'as-groups': ['dev', 'a, b'],
    'as-user-extra': { 'example.com/a b': ['x', 'y'] },
  };
  const impersonated = {
    username: 'zoë',
    uid: '42',
    groups: ['dev', 'a, b', 'system:authenticated'],
    extra: { 'example.com/a b': ['x', 'y'] },
  };
  const plugin = execOf('bin/plugin');

  test.each([
    ['a token', { token: ann.token }, ann.username],
    ['a client certificate', inline(carol), 'carol'],
    ['relative certificate and key files', { 'client-certificate': 'pki/cert', 'client-key': '../key' }, 'carol'],
    ['a relative tokenFile, which wins over a token', { tokenFile: 'token', token: ann.token }, bob.username],
    ['a relative exec plugin', { exec: plugin }, bob.username],
    ['a token, which wins over a plugin', { exec: plugin, token: ann.token }, ann.username],
    ['a certificate, which wins over a plugin', { exec: plugin, ...inline(carol) }, 'carol'],
    ['impersonation', { ...adminUser, ...as }, impersonated],
  ])('with %s', async (_, user, expected) => {
    const files = scratch();
    files.write('key', carol.key);
    files.write('kube/pki/cert', carol.cert.replaceAll('\n', '\r\n'));
    files.write('kube/pki/ca', plane.ca);
    files.write('kube/token', `${bob.token}\r\n`);
    files.write('kube/bin/plugin', pluginScript());
    files.write('kube/bin/answer', execCredential({ token: bob.token }));
    const path = files.write(
      'kube/config',
      kubeconfigOf({ server: plane.url, 'certificate-authority': 'pki/ca' }, user),
    );
    await expectBoth(path, typeof expected === 'string' ? { username: expected } : expected);
  });

  test('with several files in KUBECONFIG, of which the first to use a name wins', async () => {
    const files = scratch();
    files.write('first/token', ann.token);
    const first = files.write('first/config', { users: [{ name: 'main', user: { tokenFile: 'token' } }] });
    const second = files.write('second', kubeconfigOf(cluster, { ...adminUser, as: 'mallory' }));
    const third = files.write('third', { ...kubeconfigOf({ server: `${plane.url}/no` }, {}), 'current-context': 'no' });
    await expectBoth([files.path('absent'), first, second, third].join(delimiter), { username: ann.username });
  });

  const config = kubeconfigOf(cluster, { token: ann.token });
  const windows = `\uFEFF${stringify(config).replaceAll('\n', '\r\n')}`;
  test.each([
    ['CRLF and a BOM', windows],
    ['UTF-16', Buffer.from(windows, 'utf16le')],
    ['JSON', JSON.stringify(config, null, '\t')],
  ])('with a kubeconfig saved as %s', async (_, content) => {
    await expectBoth(scratch().write('config', content), { username: ann.username });
  });
});

/** Connects as `user`, whose relative paths lead into `files`. */
const openAs = (files, user, options = {}) =>
  open({ kubeconfig: files.write('config', kubeconfigOf(cluster, user)), ...options });

test('a rotated token file is read again: within a minute, and at once after a 401', async () => {
  const files = scratch();
  const clock = new FakeClock();
  files.write('token', 'SECRET-revoked');
  const kube = await openAs(files, { tokenFile: 'token' }, { clock });
  const error = await whoami(kube).catch((thrown) => thrown);
  expect(error).toBeInstanceOf(UnauthorizedError);
  expect(inspect(error, { depth: 9 })).not.toContain('SECRET');
  files.write('token', ann.token);
  expect(await nameOf(kube)).toBe(ann.username);
  files.write('token', bob.token);
  expect(await nameOf(kube)).toBe(ann.username);
  await clock.advance(60_000);
  expect(await nameOf(kube)).toBe(bob.username);
});

test('a rotated client certificate is presented on a new connection', async () => {
  const files = scratch();
  const clock = new FakeClock();
  const save = ({ cert, key }) => ({
    'client-certificate': files.write('cert', cert),
    'client-key': files.write('key', key),
  });
  const kube = await openAs(files, save(carol), { clock });
  expect(await nameOf(kube)).toBe('carol');
  save(await authority.client('dave', []));
  await clock.advance(60_000);
  expect(await nameOf(kube)).toBe('dave');
});

test('a slow plugin runs once for 50 requests, leaves the event loop free, and runs again on expiry', async () => {
  const files = scratch();
  const clock = new FakeClock();
  // It cannot finish until this process, which it would be blocking, tells it to.
  files.write('plugin', pluginScript('while [ -f runs ] && [ ! -f go ]; do sleep 0.02; done'));
  files.write('answer', execCredential({ token: ann.token, expirationTimestamp: new Date(clock.now() + 60_000) }));
  const kube = await openAs(files, { exec: execOf('./plugin') }, { clock });
  const fifty = () => Promise.all(Array.from({ length: 50 }, () => nameOf(kube)));
  const names = fifty();
  await expect.poll(() => files.read('runs')).toBe('\n');
  files.write('go', '');
  expect(await names).toEqual(Array(50).fill(ann.username));
  files.write('answer', execCredential({ clientCertificateData: carol.cert, clientKeyData: carol.key }));
  expect(await nameOf(kube)).toBe(ann.username);
  expect(files.read('runs')).toBe('\n');
  await clock.advance(60_000);
  expect(await fifty()).toEqual(Array(50).fill('carol'));
  expect(files.read('runs')).toBe('\n\n');
});

test('a 401 runs the plugin again, once for all the requests that met it', async () => {
  const files = scratch();
  files.write('plugin', pluginScript('[ -f ran ] && cp renewed answer; : > ran'));
  files.write('answer', execCredential({ token: 'revoked' }));
  files.write('renewed', execCredential({ token: ann.token }));
  const kube = await openAs(files, { exec: execOf('./plugin') });
  expect(await Promise.all(Array.from({ length: 10 }, () => nameOf(kube)))).toEqual(Array(10).fill(ann.username));
  expect(files.read('runs')).toBe('\n\n');
});

test('a missing plugin fails start() at once, in one line that names the file', async () => {
  const files = scratch();
  const factory = new InformerFactory(await openAs(files, { exec: execOf('./absent') }));
  factory.informer(ConfigMap);
  const error = await factory.start().catch((thrown) => thrown);
  expect(error).toBeInstanceOf(ConfigError);
  expect(error.message).toMatch(
    /^the exec plugin ".*absent" of user "main" in the kubeconfig ".*config" was not found.*$/,
  );
});

test('the oidc provider signs in with its id-token; an expired one, gcp and azure are refused by name', async () => {
  const provider = (name, token) => openAs(scratch(), { 'auth-provider': { name, config: { 'id-token': token } } });
  expect(await nameOf(await provider('oidc', ann.token))).toBe(ann.username);
  await expect(provider('oidc', jwtUntil(Date.UTC(2020, 0)))).rejects.toThrow('id-token expired at 2020-01-01');
  await expect(provider('gcp')).rejects.toThrow('use the exec plugin gke-gcloud-auth-plugin');
  await expect(provider('azure')).rejects.toThrow('use the exec plugin kubelogin');
});

test("an impersonated user's rights apply to requests and to watches", async () => {
  const rules = [{ apiGroups: [''], resources: ['configmaps'], verbs: ['list', 'watch'] }];
  const reader = await plane.addUser(uniqueName('reader'), { rules, namespace });
  const kube = await plane.connect({ impersonate: { username: reader.name } });
  expect(await watchOneChange(kube)).toMatchObject({ state: 'synced' });
  await expect(kube.list(ConfigMap)).rejects.toThrow(ForbiddenError);
  await expect(kube.watch(ConfigMap).next()).rejects.toThrow(ForbiddenError);
  await expect(whoami(await openAs(scratch(), { ...userOf(reader), as: 'admin' }))).rejects.toThrow(
    'cannot impersonate',
  );
});

test("started with a pod's service-account files, an informer sees all namespaces", async () => {
  const { token, username } = await account();
  await plane.addUser(username, { rules: [{ apiGroups: [''], resources: ['configmaps'], verbs: ['list', 'watch'] }] });
  const files = scratch();
  files.write('token', token);
  files.write('ca.crt', plane.ca);
  files.write('namespace', namespace);
  const { hostname, port } = new URL(plane.url);
  vi.stubEnv('KUBERNETES_SERVICE_HOST', hostname);
  vi.stubEnv('KUBERNETES_SERVICE_PORT', port);
  vi.stubEnv('POD_NAMESPACE', undefined);
  vi.stubEnv('KUBECONFIG', undefined);
  vi.stubEnv('HOME', scratch().directory);
  const kube = await open({ serviceAccountDir: files.directory });
  expect([await nameOf(kube), kube.namespace]).toEqual([username, namespace]);

  const other = await freshNamespace(admin);
  const labels = { run: uniqueName() };
  for (const where of [namespace, other])
    await admin.create(ConfigMap, { metadata: { namespace: where, name: 'a', labels } });
  const factory = new InformerFactory(kube, { labelSelector: { matchLabels: labels } });
  const maps = factory.informer(ConfigMap);
  await factory.start();
  expect(
    maps
      .list()
      .map(({ metadata }) => metadata.namespace)
      .sort(),
  ).toEqual([namespace, other].sort());
  await admin.create(ConfigMap, { metadata: { namespace: other, name: 'b', labels } });
  await expect.poll(() => maps.get(`${other}/b`)).toBeDefined();
});

test('a KubeConfig of @kubernetes/client-node connects', async () => {
  const kube = await open({
    kubeconfig: {
      clusters: [{ name: 'c', server: plane.url, caData: base64(plane.ca), skipTLSVerify: false }],
      users: [{ name: 'u', certData: base64(carol.cert), keyData: base64(carol.key) }],
      contexts: [{ name: 'x', cluster: 'c', user: 'u', namespace }],
      currentContext: 'x',
    },
  });
  expect([await nameOf(kube), kube.namespace]).toEqual(['carol', namespace]);
});
