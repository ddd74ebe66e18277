import { existsSync, rmSync } from 'node:fs';
import { inspect } from 'node:util';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import {
  base64,
  EXEC_V1,
  execCredential,
  execOf,
  jwtUntil,
  kubeconfigOf,
  pluginScript,
  scratch,
} from '../../../test/config/fixtures.ts';
import { ConfigError, StoppedError } from '../../core/errors.ts';
import { silentLogger } from '../../core/logger.ts';
import { Authority } from '../../testing/authority.ts';
import { FakeClock } from '../../testing/fake-clock.ts';
import { loadConfig } from './load.ts';

const server = 'https://127.0.0.1:6443';
const [first, second] = await Promise.all([Authority.create(), Authority.create()]);

function setUp() {
  const files = scratch();
  const clock = new FakeClock();
  const logger = { ...silentLogger, warn: vi.fn() };
  const save = (user, cluster = {}) => files.write('config', kubeconfigOf({ server, ...cluster }, user));
  const load = async (user, cluster = {}) => {
    const env = { HOME: files.directory, PATH: `${files.path('bin')}:${process.env.PATH}` };
    const { credentials } = await loadConfig({ kubeconfig: save(user, cluster) }, { clock, logger, env });
    onTestFinished(() => credentials.close());
    return credentials;
  };
  return { files, clock, logger, save, load };
}

describe('files', () => {
  test('a token is read again after a minute, or at once when rejected', async () => {
    const { files, clock, load } = setUp();
    files.write('token', 'one\r\n');
    const credentials = await load({ tokenFile: 'token', token: 'inline' });
    const one = await credentials.get();
    expect(one.authorization).toBe('Bearer one');
    files.write('token', 'two');
    await clock.advance(59_000);
    expect(await credentials.get()).toBe(one);
    await clock.advance(1000);
    const two = await credentials.get();
    expect(two.authorization).toBe('Bearer two');
    files.write('token', 'three');
    credentials.invalidate(one);
    expect(await credentials.get()).toBe(two);
    credentials.invalidate(two);
    expect((await credentials.get()).authorization).toBe('Bearer three');
  });

  test('a rotation seen half done keeps the last certificate, with a warning', async () => {
    const { files, clock, logger, load } = setUp();
    files.write('cert', first.cert);
    files.write('key', first.key);
    const credentials = await load({ 'client-certificate': 'cert', 'client-key': 'key' });
    files.write('cert', second.cert);
    await clock.advance(60_000);
    expect(await credentials.get()).toEqual({ cert: first.cert, key: first.key });
    expect(logger.warn).toHaveBeenCalledOnce();
    files.write('key', second.key);
    await clock.advance(60_000);
    expect(await credentials.get()).toEqual({ cert: second.cert, key: second.key });
  });
});

describe('an exec plugin', () => {
  test('is cached until it expires, and for good if it gives no expiry', async () => {
    const { files, clock, load } = setUp();
    files.write('bin/plugin', pluginScript());
    files.write('bin/answer', execCredential({ token: 'one', expirationTimestamp: new Date(clock.now() + 5000) }));
    const credentials = await load({ exec: execOf('plugin') });
    expect(existsSync(files.path('bin/runs'))).toBe(false);
    await credentials.get();
    files.write('bin/answer', execCredential({ token: 'two' }));
    await clock.advance(4000);
    expect((await credentials.get()).authorization).toBe('Bearer one');
    await clock.advance(1000);
    expect((await credentials.get()).authorization).toBe('Bearer two');
    await clock.advance(86_400_000);
    await credentials.get();
    expect(files.read('bin/runs')).toBe('\n\n');
  });

  test('is found on our PATH if the PATH that it is given lacks it', async () => {
    const { files, load } = setUp();
    files.write('bin/plugin', pluginScript());
    files.write('bin/answer', execCredential({ token: 'one' }));
    const credentials = await load({ exec: execOf('plugin', { env: [{ name: 'PATH', value: process.env.PATH }] }) });
    expect((await credentials.get()).authorization).toBe('Bearer one');
  });

  test('gets its arguments as text, its environment and the cluster', async () => {
    const { files, load } = setUp();
    files.write('plugin', pluginScript('printf "%s\\n" "$@" "$REGION" "$KUBERNETES_EXEC_INFO" > seen'));
    files.write('answer', execCredential({ clientCertificateData: first.cert, clientKeyData: first.key }));
    const args = ['two words', '$HOME; *'];
    const exec = execOf('./plugin', { args, env: [{ name: 'REGION', value: 'eu' }], provideClusterInfo: true });
    const extensions = [{ name: 'client.authentication.k8s.io/exec', extension: { audience: 'a' } }];
    const credentials = await load({ exec }, { 'certificate-authority-data': base64(second.cert), extensions });
    expect(await credentials.get()).toEqual({ cert: first.cert, key: first.key });
    const seen = files.read('seen').trim().split('\n');
    const cluster = { server, 'certificate-authority-data': base64(second.cert), config: { audience: 'a' } };
    const info = { apiVersion: EXEC_V1, kind: 'ExecCredential', spec: { cluster, interactive: false } };
    expect(JSON.parse(seen.pop())).toEqual(info);
    expect(seen).toEqual([...args, 'eu']);
  });

  test.each([
    ['fails', 'echo SECRET; exit 3', '', 'failed with exit code 3'],
    ['prints a bare token', '', 'SECRET', 'must be a mapping'],
    ['prints broken JSON', '', '{"status": {"token": "SECRET', 'not valid YAML or JSON'],
    ['speaks another version', '', execCredential({ token: 'SECRET' }, 'v0'), `an ExecCredential of ${EXEC_V1}`],
    ['gives nothing', '', execCredential({}), 'neither a token nor a client certificate'],
    ['gives a bad expiry', '', execCredential({ token: 'SECRET', expirationTimestamp: 'soon' }), 'RFC 3339'],
    ['prints without end', 'exec yes SECRET 2>&-', '', 'more than the limit of 1 MiB'],
  ])('that %s is reported, and tried again', async (_, before, answer, cause) => {
    const { files, load } = setUp();
    files.write('plugin', pluginScript(before));
    files.write('answer', answer);
    const credentials = await load({ exec: execOf('./plugin', { args: ['SECRET'] }) });
    const error = await credentials.get().catch((thrown) => thrown);
    expect(error).toBeInstanceOf(ConfigError);
    expect(error.message).toContain(cause);
    expect(inspect(error, { depth: 9 })).not.toContain('SECRET');
    rmSync(files.path('plugin'));
    files.write('plugin', pluginScript());
    files.write('answer', execCredential({ token: 'good' }));
    expect((await credentials.get()).authorization).toBe('Bearer good');
  });

  test.each([
    ['after five minutes', ({ clock }) => clock.advance(300_000), 'did not finish in 5 minutes'],
    ['when the client closes', ({ credentials }) => credentials.close(), StoppedError],
  ])('that hangs is ended %s', async (_, end, expected) => {
    const { files, clock, load } = setUp();
    files.write('plugin', pluginScript('echo $$ > pid; exec sleep 60'));
    const credentials = await load({ exec: execOf('./plugin') });
    const refused = expect(credentials.get()).rejects.toThrow(expected);
    await expect.poll(() => files.read('pid'), { timeout: 30_000 }).toMatch(/\d\n/);
    await end({ clock, credentials });
    await refused;
    await vi.waitFor(() => expect(() => process.kill(Number(files.read('pid')), 0)).toThrow('ESRCH'), 30_000);
  });
});

test('an oidc id-token is used until it expires, then said to have, then taken up when kubectl renews it', async () => {
  const { clock, save, load } = setUp();
  const oidc = (token) => ({ 'auth-provider': { name: 'oidc', config: { 'id-token': token } } });
  const expiry = Math.floor(clock.now() / 1000) * 1000 + 10_000;
  const credentials = await load(oidc(jwtUntil(expiry)));
  expect((await credentials.get()).authorization).toBe(`Bearer ${jwtUntil(expiry)}`);
  await clock.advance(10_000);
  await expect(credentials.get()).rejects.toThrow(`the oidc id-token expired at ${new Date(expiry).toISOString()}`);
  save(oidc(jwtUntil(expiry + 10_000)));
  expect((await credentials.get()).authorization).toBe(`Bearer ${jwtUntil(expiry + 10_000)}`);
  await expect(load(oidc('SECRET'))).rejects.toThrow('is not a JWT');
  await expect(load(oidc(undefined))).rejects.toThrow('has no id-token');
});
