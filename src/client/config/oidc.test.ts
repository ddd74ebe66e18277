import { chmodSync, linkSync, lstatSync, readdirSync, readFileSync, rmSync, statSync, symlinkSync } from 'node:fs';
import fs from 'node:fs/promises';
import { createServer } from 'node:http';
import { connect } from 'node:net';
import { delimiter, relative } from 'node:path';
import { pipeline } from 'node:stream';
import { inspect } from 'node:util';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { parse, stringify } from 'yaml';
import { base64, kubeconfigOf, listen, replaceBuiltin, scratch } from '../../../test/config/fixtures.ts';
import { CLIENT_ID, startProvider } from '../../../test/config/oidc-provider.ts';
import { ConfigError, StoppedError } from '../../core/errors.ts';
import { Authority } from '../../testing/authority.ts';
import { FakeClock } from '../../testing/fake-clock.ts';
import { ConnectionError } from '../errors.ts';
import { loadConfig } from './load.ts';

const server = 'https://127.0.0.1:6443';
const DISCOVERY = '/realm/.well-known/openid-configuration';
const TOKEN = '/realm/token';
const stranger = await Authority.create();

async function setUp() {
  const files = scratch();
  const clock = new FakeClock();
  const provider = await startProvider(() => clock.now());
  const log = vi.fn();
  const logger = { debug: log, info: log, warn: log, error: log };
  onTestFinished(() => expect(inspect(log.mock.calls, { depth: 9 })).not.toMatch(/SECRET|eyJ/));
  const load = async (kubeconfig, env = {}) => {
    const { credentials } = await loadConfig({ kubeconfig }, { clock, logger, env });
    onTestFinished(() => credentials.close());
    return credentials;
  };
  const save = (config = {}) => files.write('config', kubeconfigOf({ server }, provider.user(config)));
  const saved = (name = 'config') => parse(files.read(name)).users[0].user['auth-provider'].config;
  const latest = () => ({ authorization: `Bearer ${provider.latest['id-token']}` });
  return { files, clock, provider, log, load, save, saved, latest };
}

/** Makes the token endpoint wait, after it has spent the refresh token, until the returned function is called. */
function holdAnswers(provider) {
  let release = () => {};
  const released = new Promise((resolve) => {
    release = resolve;
  });
  provider.routes[TOKEN] = async (request) => (await Promise.all([provider.grant(request), released]))[0];
  return release;
}

describe('an id-token is renewed', () => {
  test('on the first request, and again ten seconds before it expires', async () => {
    const { clock, provider, load, save, saved, latest } = await setUp();
    const credentials = await load(save());
    expect(provider.paths).toEqual([]);
    const all = await Promise.all([credentials.get(), credentials.get(), credentials.get()]);
    expect(all).toEqual([latest(), latest(), latest()]);
    await clock.advance(3_588_000);
    await credentials.get();
    expect(provider.grants).toHaveLength(1);
    await clock.advance(2000);
    expect(await credentials.get()).toEqual(latest());
    expect(provider.grants).toHaveLength(2);
    expect(saved()).toMatchObject(provider.latest);
  });

  test('after a 401, but not for each one', async () => {
    const { clock, provider, load, save } = await setUp();
    const credentials = await load(save(provider.signIn()));
    const reject = async () => {
      credentials.invalidate(await credentials.get());
      await credentials.get();
      return provider.grants.length;
    };
    expect([await reject(), await reject(), await reject()]).toEqual([1, 1, 1]);
    await clock.advance(10_000);
    expect(await reject()).toBe(2);
  });

  test.each([4000, -60_000])('once for several requests if a new one lasts %i ms', async (lifetimeMs) => {
    const { provider, load, save, latest } = await setUp();
    provider.lifetimeMs = lifetimeMs;
    const credentials = await load(save());
    expect([await credentials.get(), await credentials.get()]).toEqual([latest(), latest()]);
    expect(provider.grants).toHaveLength(1);
  });

  test('once for all who share the file, under any name', async () => {
    const { files, provider, load, save, latest } = await setUp();
    symlinkSync(save(), files.path('link'));
    const clients = await Promise.all(['config', 'config', 'link'].map((name) => load(files.path(name))));
    expect(await Promise.all(clients.map((client) => client.get()))).toEqual([latest(), latest(), latest()]);
    expect(provider.grants).toHaveLength(1);
  });

  test('with the secret in the body if the provider wants it there, or with no secret', async () => {
    const { provider, load, save, latest } = await setUp();
    provider.routes[TOKEN] = ({ form }) => provider.grant({ form });
    expect(await (await load(save())).get()).toEqual(latest());
    provider.routes[TOKEN] = () => [200, { id_token: provider.idToken(60_000) }];
    await (await load(save({ 'client-secret': undefined }))).get();
    const form = { client_id: CLIENT_ID, grant_type: 'refresh_token', refresh_token: provider.latest['refresh-token'] };
    expect(provider.grants.at(-1)).toEqual({ form });
  });

  test('with a CA file, through the proxy of the environment', async () => {
    const { files, provider, load, save, latest } = await setUp();
    const targets = [];
    const proxy = createServer().on('connect', ({ url }, client) => {
      targets.push(url);
      client.write('HTTP/1.1 200 OK\r\n\r\n');
      pipeline(client, connect(Number(new URL(provider.issuer).port), '127.0.0.1'), client, () => {});
    });
    const env = { HTTPS_PROXY: `127.0.0.1:${await listen(proxy)}` };
    const byFile = {
      'idp-certificate-authority-data': undefined,
      'idp-certificate-authority': relative('.', files.write('idp.crt', provider.ca)),
      'idp-issuer-url': 'https://idp.kinform.test/realm/',
    };
    expect(await (await load(save(byFile), env)).get()).toEqual(latest());
    // The token endpoint is on loopback, which has no proxy.
    expect(targets).toEqual(['idp.kinform.test:443']);
  });

  test("in a client-node KubeConfig's own entry", async () => {
    const { provider, log, load, latest } = await setUp();
    const authProvider = provider.user()['auth-provider'];
    const contexts = [{ name: 'x', cluster: 'c', user: 'u' }];
    const entries = { clusters: [{ name: 'c', server }], users: [{ name: 'u', authProvider }], contexts };
    expect(await (await load({ ...entries, currentContext: 'x' })).get()).toEqual(latest());
    expect(authProvider.config).toMatchObject(provider.latest);
    expect(log).toHaveBeenCalledOnce();
  });

  test('never for a kubeconfigText', async () => {
    const { clock, provider, log } = await setUp();
    const kubeconfigText = stringify(kubeconfigOf({ server }, provider.user()));
    await expect(loadConfig({ kubeconfigText }, { clock, logger: { warn: log }, env: {} })).rejects.toThrow(
      'must be self-contained',
    );
    expect(provider.paths).toEqual([]);
  });
});

describe('the kubeconfig', () => {
  const yaml = (config, layout = (key, value) => `${key}: ${value}  # zoë's`) =>
    [
      '# My clusters',
      'current-context: main',
      `clusters: [{name: main,   cluster: {server: "${server}"}}]`,
      'contexts: [{name: main, context: {cluster: main, user: main}}]',
      '',
      'users:',
      '- {name: other, user: {auth-provider: {name: oidc, config: {id-token: theirs}}}}',
      '- name: main',
      '  user:',
      '     auth-provider:',
      '       name: oidc',
      '       config:',
      ...Object.entries(config).map(([key, value]) => `         ${layout(key, value)}`),
      'colour: blue',
    ].join('\n');
  const json = (config) => JSON.stringify(kubeconfigOf({ server }, { 'auth-provider': { name: 'oidc', config } }));
  const windows = (config) => `\uFEFF${yaml(config).replaceAll('\n', '\r\n')}`;
  const merged = (config) => `base: &base ${JSON.stringify(config)}\n${yaml({ '<<': '*base' })}`;

  test.each([
    ['YAML with comments', yaml],
    ['CRLF and a BOM', windows],
    ['CR alone', (config) => yaml(config).replaceAll('\n', '\r')],
    ['UTF-16LE', (config) => Buffer.from(windows(config), 'utf16le')],
    ['UTF-16BE', (config) => Buffer.from(windows(config), 'utf16le').swap16()],
    ['JSON', json],
    ['a merge key', merged],
  ])('changes only in its tokens: %s', async (_, write) => {
    const { files, provider, load } = await setUp();
    const { config } = provider.user()['auth-provider'];
    await (await load(files.write('config', write(config)))).get();
    expect(provider.grants).toHaveLength(1);
    expect(readFileSync(files.path('config'))).toEqual(Buffer.from(write({ ...config, ...provider.latest })));
  });

  const without = ({ 'id-token': _, ...rest }) => rest;

  test.each([
    ['no id-token', (config) => yaml(without(config))],
    ['no id-token, and CRLF', (config) => windows(without(config))],
    ['no id-token, in JSON', (config) => json(without(config))],
    ['an empty id-token', (config) => yaml({ ...config, 'id-token': '' })],
    ['a bare key', (config) => yaml({ ...config, 'id-token': '' }, (key, value) => `${key}: ${value}`.trim())],
    ['block scalars', (config) => yaml(config, (key, value) => `${key}: >-\n           ${value}`)],
  ])('gets its tokens where it has %s', async (_, write) => {
    const { files, provider, load } = await setUp();
    const { config } = provider.user()['auth-provider'];
    await (await load(files.write('config', write(config)))).get();
    expect(parse(files.read('config'))).toEqual(parse(write(config), reviveWith(provider.latest)));
  });

  const reviveWith = (tokens) => (key, value) =>
    key === 'config' && value['client-id'] ? { ...value, ...tokens } : value;

  test('is the file that defines the user, and keeps its link and its mode', async () => {
    const { files, provider, load, save, saved } = await setUp();
    const { users, ...rest } = kubeconfigOf({ server }, { token: 'shadowed' });
    const [first, last] = [files.write('first', rest), files.write('last', { users })];
    chmodSync(save(), 0o640);
    symlinkSync('config', files.path('link'));
    const before = statSync(files.path('config'));
    await (await load(undefined, { KUBECONFIG: [first, files.path('link'), last].join(delimiter) })).get();
    expect(saved()).toMatchObject(provider.latest);
    expect(lstatSync(files.path('link')).isSymbolicLink()).toBe(true);
    // A new inode shows that no reader could have seen half of the file.
    expect(statSync(files.path('config'))).toMatchObject({ mode: before.mode });
    expect(statSync(files.path('config')).ino).not.toBe(before.ino);
    expect(readdirSync(files.directory).sort()).toEqual(['config', 'first', 'last', 'link']);
  });

  test('keeps a hard link', async () => {
    const { files, provider, load, save, saved } = await setUp();
    linkSync(save(), files.path('twin'));
    await (await load(files.path('config'))).get();
    expect(saved('twin')).toMatchObject(provider.latest);
  });

  // Permissions do not stop root, so the failure is injected.
  test.each([
    ['EACCES', true],
    ['ENOSPC', false],
  ])('is written in place if a new file fails with %s: %s', async (code, written) => {
    const { provider, load, save, saved } = await setUp();
    const credentials = await load(save());
    const before = saved();
    replaceBuiltin(fs, 'open', () => Promise.reject(Object.assign(new Error(code), { code })));
    await credentials.get();
    expect(saved()).toMatchObject(written ? provider.latest : before);
  });

  test('may be read-only, at the cost of a warning', async () => {
    const { files, clock, provider, log, load, save, latest } = await setUp();
    chmodSync(save(), 0o400);
    const before = files.read('config');
    const clients = [await load(files.path('config')), await load(files.path('config'))];
    for (const renewals of [1, 2]) {
      expect(await Promise.all(clients.map((client) => client.get()))).toEqual([latest(), latest()]);
      expect(provider.grants).toHaveLength(renewals);
      expect(log).toHaveBeenCalledTimes(renewals);
      await clock.advance(3_600_000);
    }
    expect(log).toHaveBeenCalledWith({ error: expect.stringContaining('read-only') }, expect.any(String));
    expect(files.read('config')).toBe(before);
  });

  test("is not written under kubectl's lock, and is once that has gone", async () => {
    const { files, clock, provider, log, load, save, saved, latest } = await setUp();
    const credentials = await load(save());
    const before = saved();
    files.write('config.lock', '');
    expect(await credentials.get()).toEqual(latest());
    expect(saved()).toEqual(before);
    expect(log).toHaveBeenCalledWith({ error: expect.stringContaining('".lock"') }, expect.any(String));
    rmSync(files.path('config.lock'));
    await clock.advance(60_000);
    await credentials.get();
    expect(saved()).toMatchObject(provider.latest);
    expect(provider.grants).toHaveLength(1);
  });

  test('keeps a sign-in that happened during the renewal', async () => {
    const { provider, load, save, saved } = await setUp();
    const release = holdAnswers(provider);
    const renewing = (await load(save())).get();
    await expect.poll(() => provider.grants, { timeout: 30_000 }).toHaveLength(1);
    save();
    release();
    await renewing;
    expect(saved()).toMatchObject(provider.latest);
  });

  test('gives the tokens that kubectl got a moment earlier', async () => {
    const { provider, log, load, save, latest } = await setUp();
    provider.routes[TOKEN] = () => {
      save({ 'id-token': provider.idToken(60_000) });
      return [400, { error: 'invalid_grant' }];
    };
    const { authorization } = await (await load(save())).get();
    expect(authorization).toMatch(/^Bearer eyJ/);
    expect(authorization).not.toBe(latest().authorization);
    expect(log).not.toHaveBeenCalled();
  });

  test('gets the tokens of a renewal that was under way when the client closed', async () => {
    const { provider, load, save, saved } = await setUp();
    const release = holdAnswers(provider);
    const credentials = await load(save());
    const renewing = credentials.get();
    await expect.poll(() => provider.grants, { timeout: 30_000 }).toHaveLength(1);
    credentials.close();
    release();
    await renewing;
    expect(saved()).toMatchObject(provider.latest);
  });

  test('gets a new refresh token that came without an id-token', async () => {
    const { provider, load, save, saved } = await setUp();
    provider.routes[TOKEN] = () => [200, { refresh_token: 'SECRET-next' }];
    await expect((await load(save())).get()).rejects.toThrow('gave no valid id-token');
    expect(saved()['refresh-token']).toBe('SECRET-next');
  });
});

describe('a failed renewal', () => {
  const answering = (path, answer) => (provider) => {
    provider.routes[path] = () => answer(provider.issuer);
  };
  const plain = (url) => url.replace('https:', 'http:');

  test.each([
    ['a spent token', () => ({ 'refresh-token': 'SECRET' }), '(invalid_grant); sign in again', 1],
    ['a wrong secret', () => ({ 'client-secret': 'SECRET' }), 'HTTP 401 (invalid_client)', 2],
    ['no client-id', () => ({ 'client-id': undefined }), '"client-id" is missing', 0],
    ['an error that repeats the token', answering(TOKEN, () => [404, { error: 'SECRET' }]), 'HTTP 404', 1],
    ['broken JSON', answering(TOKEN, () => [200, '{"id_token": SECRET']), 'gave no valid id-token', 1],
    ['a redirect of the token', answering(TOKEN, (url) => [307, '', { location: `${url}/next` }]), 'HTTP 307', 1],
    ['an issuer in clear text', ({ issuer }) => ({ 'idp-issuer-url': plain(issuer) }), 'must be an https://', 0],
    [
      'a token endpoint in clear text',
      answering(DISCOVERY, (url) => [200, { token_endpoint: plain(`${url}/token`) }]),
      '"token_endpoint" must be an https://',
      0,
    ],
    [
      'discovery that moves to clear text',
      answering(DISCOVERY, (url) => [302, '', { location: plain(url) }]),
      'redirects to what is not an https://',
      0,
    ],
    [
      'an untrusted provider',
      () => ({ 'idp-certificate-authority-data': base64(stranger.cert) }),
      'check idp-certificate-authority',
      0,
    ],
  ])('says why, and holds no secret: %s', async (_, arrange, message, grants) => {
    const { provider, load, save } = await setUp();
    const error = await (await load(save(arrange(provider)))).get().catch((thrown) => thrown);
    expect(error.message).toContain(message);
    expect(error).toBeInstanceOf(message.startsWith('redirects') ? ConnectionError : ConfigError);
    expect(inspect(error, { depth: 9, showHidden: true })).not.toMatch(/SECRET|eyJ/);
    expect(provider.grants).toHaveLength(grants);
  });

  test('leaves a token its last seconds, and is tried again after a pause', async () => {
    const { clock, provider, load, save, latest } = await setUp();
    provider.routes[TOKEN] = () => [503];
    const credentials = await load(save(provider.signIn(5000)));
    expect((await credentials.get()).authorization).toMatch(/^Bearer eyJ/);
    await clock.advance(5000);
    for (const _ of [1, 2, 3]) await expect(credentials.get()).rejects.toThrow(ConnectionError);
    expect(provider.grants).toHaveLength(2);
    provider.routes[TOKEN] = provider.grant;
    await clock.advance(2000);
    expect(await credentials.get()).toEqual(latest());
  });

  test.each([
    ['after 30 s', 30_000, 'no answer within 30000 ms'],
    ['3 s after the client closes', 3000, StoppedError],
  ])('that hangs is ended %s', async (_, ms, expected) => {
    const { files, clock, provider, load, save } = await setUp();
    holdAnswers(provider);
    const credentials = await load(save());
    const refused = expect(credentials.get()).rejects.toThrow(expected);
    await expect.poll(() => provider.grants, { timeout: 30_000 }).toHaveLength(1);
    if (expected === StoppedError) credentials.close();
    await clock.advance(ms);
    await refused;
    expect(readdirSync(files.directory)).toEqual(['config']);
  });
});
