import { delimiter } from 'node:path';
import { inspect } from 'node:util';
import { describe, expect, test } from 'vitest';
import { stringify } from 'yaml';
import { base64, execOf, jwtUntil, kubeconfigOf, scratch } from '../../../test/config/fixtures.ts';
import { systemClock } from '../../core/clock.ts';
import { ConfigError, LimitError, UsageError } from '../../core/errors.ts';
import { silentLogger } from '../../core/logger.ts';
import { Authority } from '../../testing/authority.ts';
import { MAX_FILE_BYTES } from './files.ts';
import { loadConfig } from './load.ts';

const server = 'https://127.0.0.1:6443';
const { cert, key } = await Authority.create();
const inline = { 'client-certificate-data': base64(cert), 'client-key-data': base64(key) };
const config = kubeconfigOf({ server, 'certificate-authority-data': base64(cert) }, { token: 'SECRET', ...inline });
const yaml = stringify(config);
const inPod = { KUBERNETES_SERVICE_HOST: '127.0.0.1', KUBERNETES_SERVICE_PORT: '1' };

async function load(options, env = {}) {
  const context = { clock: systemClock, logger: silentLogger, env: { HOME: scratch().directory, ...env } };
  const { credentials, server, ...loaded } = await loadConfig(options, context);
  return { ...loaded, server: server.href, ...(await credentials.get()) };
}
const failureOf = (options, env) => load(options, env).catch((error) => error);

describe('kubeconfigText', () => {
  test.each([
    ['YAML', yaml],
    ['JSON', JSON.stringify(config)],
    ['CRLF and a BOM', `\uFEFF${yaml.replaceAll('\n', '\r\n')}`],
    ['JSON with a BOM', `\uFEFF${JSON.stringify(config, null, '\t')}`],
  ])('%s loads as a file does', async (_, kubeconfigText) => {
    const loaded = await load({ kubeconfigText });
    expect(loaded).toMatchObject({ ca: cert, cert, key, authorization: 'Bearer SECRET' });
    expect(loaded).toEqual(await load({ kubeconfig: scratch().write('config', yaml) }));
  });

  test('takes the overrides, and only the chosen context must be self-contained', async () => {
    const two = kubeconfigOf({ server }, { exec: execOf('./absent') });
    two.users.push({ name: 'ci', user: { token: 'ci' } });
    two.contexts.push({ name: 'ci', context: { cluster: 'main', user: 'ci' } });
    const overrides = { server: 'https://127.0.0.1:1/', impersonate: { username: 'bob' } };
    const kubeconfigText = stringify(two);
    expect(await load({ kubeconfigText, context: 'ci', ...overrides })).toMatchObject({
      authorization: 'Bearer ci',
      ...overrides,
    });
    await expect(load({ kubeconfigText })).rejects.toThrow('"exec" would run a program');
  });

  test.each([
    ['certificate-authority', ({ write }) => [{ 'certificate-authority': write('ca', cert) }, {}]],
    [
      'client-certificate',
      ({ write }) => [{}, { 'client-certificate': write('c', cert), 'client-key-data': base64(key) }],
    ],
    ['client-key', ({ write }) => [{}, { 'client-certificate-data': base64(cert), 'client-key': write('k', key) }]],
    ['tokenFile', ({ write }) => [{}, { tokenFile: write('token', 'ours') }]],
    ['exec', ({ path }) => [{}, { token: 't', exec: execOf(path('absent')) }]],
    ['auth-provider', () => [{}, { 'auth-provider': { name: 'oidc', config: { 'id-token': jwtUntil(8e15) } } }]],
  ])('refuses %s, which a file may have', async (field, entries) => {
    const files = scratch();
    const [cluster, user] = entries(files);
    const kubeconfigText = stringify(kubeconfigOf({ server, ...cluster }, user));
    await load({ kubeconfig: files.write('config', kubeconfigText) });
    const error = await failureOf({ kubeconfigText });
    expect(error).toBeInstanceOf(ConfigError);
    expect(error.message).toMatch(new RegExp(`"main" in the kubeconfigText: "${field}" .* self-contained; use`));
  });

  test('refuses a field that comes through a merge key', async () => {
    const base = `base: &base\n  tokenFile: ${scratch().write('token', 'ours')}\n`;
    const kubeconfigText = base + yaml.replace('token: SECRET', '<<: *base');
    await expect(load({ kubeconfigText })).rejects.toThrow('"tokenFile" would read a local file');
  });

  test("never falls back on the environment's kubeconfig, or the pod's identity or namespace", async () => {
    const files = scratch();
    files.write('token', 'pod');
    files.write('namespace', 'ops');
    const env = { ...inPod, KUBECONFIG: files.write('config', yaml) };
    const withText = (kubeconfigText) => load({ kubeconfigText, serviceAccountDir: files.directory }, env);
    await expect(withText(undefined)).rejects.toThrow('kubeconfigText is undefined');
    await expect(withText('')).rejects.toThrow('the kubeconfigText is empty');
    await expect(withText('kind: Config')).rejects.toThrow('the kubeconfigText has no current-context');
    const anonymous = await withText(stringify(kubeconfigOf({ server }, {})));
    expect(anonymous.namespace).toBe('default');
    expect(anonymous.authorization).toBeUndefined();
  });

  test.each([
    ['base64', base64(yaml), 'still in base64'],
    ['wrapped base64', base64(JSON.stringify(config)).replace(/.{76}/g, '$&\n'), 'still in base64'],
    ['UTF-16 that was read as UTF-8', Buffer.from(`\uFEFF${yaml}`, 'utf16le').toString(), 'may be UTF-16'],
    ['a bare token', 'SECRET', 'must be a mapping'],
  ])('says what is wrong with %s', async (_, kubeconfigText, problem) => {
    const error = await failureOf({ kubeconfigText });
    expect(error).toBeInstanceOf(ConfigError);
    expect(error.message).toContain(problem);
    expect(inspect(error)).not.toContain(kubeconfigText.slice(0, 20));
  });

  test('has a limit on aliases, which a file does not', async () => {
    const withAliases = (count) => `${yaml}one: &one 1\nmany: [${'*one,'.repeat(count)}]\n`;
    expect((await load({ kubeconfigText: withAliases(100) })).cert).toBe(cert);
    await expect(load({ kubeconfigText: withAliases(101) })).rejects.toThrow('limit of 100 YAML aliases');
    expect((await load({ kubeconfig: scratch().write('config', withAliases(101)) })).cert).toBe(cert);
  });

  test('is refused beside kubeconfig, as bytes, and past the size limit', async () => {
    const kubeconfig = scratch().write('config', yaml);
    await expect(load({ kubeconfig, kubeconfigText: yaml })).rejects.toThrow('both set');
    await expect(load({ kubeconfigText: Buffer.from(yaml) })).rejects.toThrow(UsageError);
    await expect(load({ kubeconfigText: '#'.repeat(MAX_FILE_BYTES + 1) })).rejects.toThrow(LimitError);
    expect((await load({ kubeconfig, kubeconfigText: undefined })).authorization).toBe('Bearer SECRET');
  });
});

describe('content in place of a path', () => {
  const kubeconfigs = [
    ['YAML', yaml],
    ['YAML on one line', yaml.replace(/\s+/g, ' ')],
    ['JSON without a kind', JSON.stringify({ ...config, kind: undefined })],
    ['base64', base64(yaml)],
    ['base64 of UTF-16, which starts with a slash', base64(Buffer.from(`\uFEFF${yaml}`, 'utf16le'))],
  ];
  const file = (cluster, user) => [
    { kubeconfig: scratch().write('config', kubeconfigOf({ server, ...cluster }, user)) },
  ];
  const places = {
    kubeconfig: (value) => [{ kubeconfig: value }],
    KUBECONFIG: (value) => [{}, { KUBECONFIG: value }],
    serviceAccountDir: (value) => [{ serviceAccountDir: value }, inPod],
    'certificate-authority': (value) => file({ 'certificate-authority': value }, {}),
    'client-certificate': (value) => file({}, { 'client-certificate': value }),
    'client-key': (value) => file({}, { 'client-certificate-data': base64(cert), 'client-key': value }),
    tokenFile: (value) => file({}, { tokenFile: value }),
    command: (value) => file({}, { exec: execOf(value) }),
  };

  test.each([
    ...kubeconfigs,
    ['base64 twice', base64(base64(yaml))],
    ['a PEM key', key],
    ["a key's body", key.split('\n').slice(1, -2).join('')],
    ['a bootstrap token', '07401b.f395accd246ae52d'],
    ['a UUID', '31ada4fd-adec-460c-809a-9e56ceb75269'],
    ['a token with slashes', 'q3Zk/9fXw2Lp/Tt7bVn0/Rc5HyU8='],
  ])('%s is in no error and no cause', async (_, value) => {
    for (const [place, argumentsFor] of Object.entries(places)) {
      const error = await failureOf(...argumentsFor(value));
      expect(error, place).toBeInstanceOf(ConfigError);
      const shown = inspect(error, { depth: 9, showHidden: true, maxStringLength: null });
      for (const part of [value.slice(2, 14), value.slice(-14, -2)]) expect(shown, place).not.toContain(part);
    }
  });

  test.each(kubeconfigs)('a kubeconfig in %s is pointed to kubeconfigText', async (form, value) => {
    const advice = form.startsWith('base64') ? /from base64.* kubeconfigText$/ : /one; pass it .* kubeconfigText$/;
    await expect(load({ kubeconfig: value })).rejects.toThrow(advice);
    await expect(load({}, { KUBECONFIG: value })).rejects.toThrow(advice);
  });

  test('a file loads whatever its name, and a missing one with such a name is skipped in KUBECONFIG', async () => {
    const files = scratch();
    const KUBECONFIG = [files.path('clusters'), files.path('f395accd246ae52d'), files.write('q3Zk9fXw2LpTt7b=', yaml)];
    expect((await load({}, { KUBECONFIG: KUBECONFIG.join(delimiter) })).authorization).toBe('Bearer SECRET');
  });

  test.each(['.kube/config', 'k8s/eu-west-1a', 'MyCluster_31ada4fd.yaml', 'Zoë Müller/config'])(
    'the missing file %s is still named',
    async (name) => {
      const kubeconfig = scratch().path(name);
      const error = await failureOf({ kubeconfig });
      expect(error.message).toContain(`${JSON.stringify(kubeconfig)}: no such file`);
      expect(error.cause).toMatchObject({ code: 'ENOENT', path: kubeconfig });
    },
  );
});
