import { delimiter } from 'node:path';
import { inspect } from 'node:util';
import { describe, expect, test } from 'vitest';
import { stringify } from 'yaml';
import { base64, execOf, kubeconfigOf, scratch } from '../../../test/config/fixtures.ts';
import { systemClock } from '../../core/clock.ts';
import { ConfigError, LimitError, UsageError } from '../../core/errors.ts';
import { silentLogger } from '../../core/logger.ts';
import { Authority } from '../../testing/authority.ts';
import { MAX_FILE_BYTES } from './files.ts';
import { loadConfig } from './load.ts';

const server = 'https://127.0.0.1:6443';
const [authority, other] = await Promise.all([Authority.create(), Authority.create()]);

/** What was loaded, with its current credential. */
async function load(options, env = {}) {
  const context = { clock: systemClock, logger: silentLogger, env: { HOME: scratch().directory, ...env } };
  const { credentials, server, ...config } = await loadConfig(options, context);
  return { ...config, server: server.href, ...(await credentials.get()) };
}
const loadFile = (content, options = {}) => load({ kubeconfig: scratch().write('config', content), ...options });

describe('where the configuration comes from', () => {
  const as = (token) => kubeconfigOf({ server }, { token });
  const pod = (files) => {
    files.write('account/token', 'pod\n');
    files.write('account/ca.crt', authority.cert);
    files.write('account/namespace', 'ops\n');
    const env = { KUBERNETES_SERVICE_HOST: '::1', KUBERNETES_SERVICE_PORT: '6443' };
    return [{ serviceAccountDir: files.path('account') }, env];
  };

  test('the option, then KUBECONFIG, then the home folder, then the pod', async () => {
    const files = scratch();
    const [options, env] = pod(files);
    const kubeconfig = files.write('option', as('option'));
    const KUBECONFIG = files.write('env', as('env'));
    const HOME = files.directory;
    files.write('.kube/config', as('home'));
    expect((await load({ ...options, kubeconfig }, { ...env, HOME, KUBECONFIG })).authorization).toBe('Bearer option');
    expect((await load(options, { ...env, HOME, KUBECONFIG })).authorization).toBe('Bearer env');
    expect((await load(options, { ...env, HOME })).authorization).toBe('Bearer home');
    expect(await load(options, env)).toMatchObject({
      server: 'https://[::1]:6443/',
      ca: authority.cert,
      namespace: 'ops',
      authorization: 'Bearer pod',
    });
  });

  test('a pod never stands in for a file or a context that was asked for', async () => {
    const files = scratch();
    const [options, env] = pod(files);
    await expect(load({ ...options, kubeconfig: files.write('empty', '') }, env)).rejects.toThrow('no current-context');
    await expect(load({ ...options, context: 'prod' }, env)).rejects.toThrow('cannot find the context "prod"');
  });

  test('with nothing to go on, it says where it looked', async () => {
    await expect(load({})).rejects.toThrow(/no kubeconfig at ".*config", and this is not a pod/);
    const [, env] = pod(scratch());
    await expect(load({ serviceAccountDir: scratch().directory }, env)).rejects.toThrow('automountServiceAccountToken');
  });

  test('of several files the first wins, entry by entry, and missing ones are skipped', async () => {
    const files = scratch();
    const first = files.write('a/config', { users: [{ name: 'main', user: { tokenFile: 'token' } }] });
    files.write('a/token', 'first');
    const second = files.write('b/config', kubeconfigOf({ server }, { as: 'second' }, { namespace: 'shop' }));
    const third = files.write('c', { ...kubeconfigOf({ server: `${server}/third` }, {}), 'current-context': 'other' });
    const KUBECONFIG = [files.path('missing'), first, '', second, third].join(delimiter);
    expect(await load({}, { KUBECONFIG })).toMatchObject({
      server: `${server}/`,
      namespace: 'shop',
      authorization: 'Bearer first',
      impersonate: undefined,
    });
  });

  test('options replace the context, the server and the impersonation', async () => {
    const config = kubeconfigOf({ server, 'tls-server-name': 'api' }, { token: 't', as: 'ann', 'as-groups': ['dev'] });
    config.contexts.push({ name: 'shop', context: { cluster: 'main', user: 'main', namespace: 'shop' } });
    expect(await loadFile(config)).toMatchObject({ namespace: 'default', serverName: 'api' });
    const impersonate = { username: 'bob' };
    const loaded = await loadFile(config, { context: 'shop', server: 'https://127.0.0.1:1/prefix', impersonate });
    expect(loaded).toMatchObject({ namespace: 'shop', server: 'https://127.0.0.1:1/prefix', serverName: undefined });
    expect(loaded.impersonate).toEqual(impersonate);
  });

  test("over plain HTTP a user's credentials are withheld, and a password in the URL is moved out of it", async () => {
    const plain = await loadFile(kubeconfigOf({ server: '127.0.0.1:8001' }, { token: 'SECRET' }));
    expect(plain.server).toBe('http://127.0.0.1:8001/');
    expect(plain.authorization).toBeUndefined();
    expect(await load({ server: 'http://ann:p%40ss@127.0.0.1:8001' })).toMatchObject({
      server: 'http://127.0.0.1:8001/',
      authorization: `Basic ${base64('ann:p@ss')}`,
    });
  });
});

describe('a file as people save it loads like a clean one', () => {
  const config = kubeconfigOf(
    { server, 'certificate-authority-data': base64(authority.cert) },
    { token: 'abc', as: 'zoë' },
    { namespace: 'shop' },
  );
  const yaml = stringify(config);
  const windows = `\uFEFF${yaml.replaceAll('\n', '\r\n')}`;
  test.each([
    ['CRLF and a BOM', windows],
    ['CR alone', yaml.replaceAll('\n', '\r')],
    ['UTF-16LE', Buffer.from(windows, 'utf16le')],
    ['UTF-16BE', Buffer.from(windows, 'utf16le').swap16()],
    ['JSON', JSON.stringify(config)],
    ['JSON with tabs and a BOM', `\uFEFF${JSON.stringify(config, null, '\t')}`],
    ['document markers and comments', `# mine\n---\n${yaml}...\n`],
    ['nulls and unknown keys', `${yaml}preferences: {}\nextensions: null\ncolour: blue\n`],
    ['a merge key', `base: &base\n  token: abc\n${yaml.replace('token: abc', '<<: *base')}`],
  ])('%s', async (_, content) => {
    const clean = await loadFile(yaml);
    expect(clean).toMatchObject({ ca: authority.cert, authorization: 'Bearer abc', impersonate: { username: 'zoë' } });
    expect(await loadFile(content)).toEqual(clean);
  });

  test('"yes" is true, and a date is text', async () => {
    const text = stringify(kubeconfigOf({ server, 'insecure-skip-tls-verify': 'X' }, {}, { namespace: 'Y1' }));
    const loaded = await loadFile(text.replace('X', 'yes').replace('Y1', '2024-01-02'));
    expect(loaded).toMatchObject({ insecure: true, namespace: '2024-01-02' });
  });
});

describe('a mistake is one line that names the file and the cause, and never a secret', () => {
  const token = 'SECRET';
  const user = (entry) => kubeconfigOf({ server }, entry);
  const cluster = (entry) => kubeconfigOf({ server, ...entry }, { token });
  const good = user({ token });
  const pair = (cert, key) => user({ 'client-certificate-data': base64(cert), 'client-key-data': base64(key) });
  test.each([
    ['a missing context', { ...good, 'current-context': 'prod' }, 'has no context "prod"; its contexts are "main"'],
    ['a missing cluster', { ...good, clusters: null }, 'has no cluster "main"; it defines no clusters'],
    ['a missing user', { ...good, users: [] }, 'has no user "main"'],
    ['a name used twice', { ...good, users: [...good.users, ...good.users] }, 'user "main" is defined twice'],
    ['another kind', { kind: 'Secret', data: { token } }, '"kind" must be exactly Config'],
    ['a bare token', token, 'must be a mapping'],
    ['an open quote', `users:\n- user:\n    token: "${token}\n`, /missing quote.* at line \d/],
    ['a tab', `users:\n\ttoken: ${token}\n`, 'a tab as indentation at line 2'],
    ['a code fence', `\`\`\`yaml\n${stringify(good)}\`\`\`\n`, 'a Markdown code fence at line 1'],
    [
      'a no-break space',
      stringify(good).replace('kind: ', 'kind:\u00a0'),
      'a no-break space in place of a space at line 2',
    ],
    ['an unknown alias', `token: *${token}\n`, 'an alias has no anchor'],
    ['deep nesting', '['.repeat(5000), 'not valid YAML'],
    ['a bad server', cluster({ server: `ftp://ann:${token}@host` }), '"server" must be an https://'],
    ['a bad proxy', cluster({ 'proxy-url': `ftp://ann:${token}@host` }), 'must be an http://, https:// or socks5://'],
    ['a missing CA file', cluster({ 'certificate-authority': 'ca.crt' }), /ca\.crt": no such file/],
    ['a CA that is a key', cluster({ 'certificate-authority-data': base64(other.key) }), 'holds no PEM certificate'],
    ['a quoted flag', cluster({ 'insecure-skip-tls-verify': 'true' }), 'must be true or false'],
    [
      'a CA and no checks',
      cluster({ 'certificate-authority-data': base64(authority.cert), 'insecure-skip-tls-verify': true }),
      'both set',
    ],
    ['a token of two lines', user({ token: `${token}\nHost: x` }), 'has a line break'],
    ['a missing token file', user({ tokenFile: 'token' }), /token": no such file/],
    [
      'a key in place of its path',
      user({ 'client-certificate-data': base64(other.cert), 'client-key': `-----BEGIN ${token}` }),
      'looks like the content',
    ],
    ['a certificate without a key', pair(other.cert, ''), 'the client key is missing'],
    ["another certificate's key", pair(other.cert, authority.key), 'not a usable pair'],
    ['groups without a user', user({ token, 'as-groups': ['dev'] }), 'need "as"'],
    [
      'a missing plugin',
      user({ exec: execOf('./absent', { args: [token], installHint: 'Get\nit.' }) }),
      'was not found; Get it.',
    ],
    [
      'an alpha plugin',
      user({ exec: execOf('./a', { apiVersion: 'client.authentication.k8s.io/v1alpha1' }) }),
      'update the plugin',
    ],
    ['gcp', user({ 'auth-provider': { name: 'gcp', config: { 'access-token': token } } }), 'gke-gcloud-auth-plugin'],
    ['azure', user({ 'auth-provider': { name: 'azure', config: { 'access-token': token } } }), 'kubelogin'],
  ])('%s', async (_, content, cause) => {
    const kubeconfig = scratch().write('config', content);
    const error = await load({ kubeconfig }).catch((thrown) => thrown);
    expect(error).toBeInstanceOf(ConfigError);
    expect(error.message).toMatch(cause);
    expect(error.message).toContain(kubeconfig);
    expect(error.message).not.toContain('\n');
    expect(inspect(error, { depth: 9 })).not.toContain(token);
  });

  test('a file that is missing, a folder, too large, or given as its content', async () => {
    const files = scratch();
    await expect(load({ kubeconfig: files.path('absent') })).rejects.toThrow(/absent": no such file/);
    await expect(load({ kubeconfig: files.directory })).rejects.toThrow('directory');
    await expect(loadFile(Buffer.alloc(MAX_FILE_BYTES + 1, '#'))).rejects.toThrow(LimitError);
    await expect(load({ kubeconfig: stringify(good) })).rejects.toThrow(/^[^S]*looks like the content of one;[^S]*$/);
  });

  test.each([
    { impersonate: { groups: ['dev'] } },
    { impersonate: { username: 'a', groups: 'dev' } },
    { context: 1 },
    { kubeconfig: null },
    { kubeconfig: {} },
  ])('the options %j are refused', async (options) => {
    await expect(loadFile(good, options)).rejects.toThrow(UsageError);
  });
});

describe('a KubeConfig of @kubernetes/client-node', () => {
  const object = (user, rest = {}) => ({
    clusters: [
      {
        name: 'c',
        server,
        caData: base64(authority.cert),
        skipTLSVerify: false,
        tlsServerName: 'api',
        proxyUrl: 'http://127.0.0.1:3128',
      },
    ],
    users: [{ name: 'u', ...user }],
    contexts: [{ name: 'x', cluster: 'c', user: 'u', namespace: 'shop' }],
    currentContext: 'x',
    ...rest,
  });

  test('gives its cluster, certificate, token and impersonation', async () => {
    const keyFile = scratch().write('key', other.key);
    const kubeconfig = object({
      token: 't',
      certData: base64(other.cert),
      keyFile,
      impersonateUser: 'ann',
      exec: null,
    });
    expect(await load({ kubeconfig })).toMatchObject({
      ca: authority.cert,
      serverName: 'api',
      proxy: new URL('http://127.0.0.1:3128'),
      namespace: 'shop',
      authorization: 'Bearer t',
      cert: other.cert,
      key: other.key,
      impersonate: { username: 'ann' },
    });
  });

  test('gives the token file that loadFromCluster names', async () => {
    const authProvider = { name: 'tokenFile', config: { tokenFile: scratch().write('token', 'pod') } };
    expect((await load({ kubeconfig: object({ authProvider }) })).authorization).toBe('Bearer pod');
  });

  test('keeps a plugin from running if its policy restricts plugins', async () => {
    const policy = { execAuth: { policy: { credentialPluginPolicy: 'DenyAll' } } };
    const exec = { command: scratch().path('absent') };
    await expect(load({ kubeconfig: object({ exec }) })).rejects.toThrow('was not found');
    await expect(load({ kubeconfig: object({ exec }, policy) })).rejects.toThrow('policy is DenyAll');
    expect((await load({ kubeconfig: object({ token: 't' }, policy) })).authorization).toBe('Bearer t');
  });
});
