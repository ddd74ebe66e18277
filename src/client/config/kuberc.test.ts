import { execFileSync } from 'node:child_process';
import { existsSync, symlinkSync } from 'node:fs';
import os from 'node:os';
import { delimiter, relative } from 'node:path';
import { describe, expect, test, vi } from 'vitest';
import { stringify } from 'yaml';
import {
  execCredential,
  execOf,
  kubeconfigOf,
  pluginScript,
  replaceBuiltin,
  scratch,
} from '../../../test/config/fixtures.ts';
import { systemClock } from '../../core/clock.ts';
import { ConfigError } from '../../core/errors.ts';
import { silentLogger } from '../../core/logger.ts';
import { loadConfig } from './load.ts';

const HEAD = 'apiVersion: kubectl.config.k8s.io/v1beta1\nkind: Preference\n';
const DENY = `${HEAD}credentialPluginPolicy: DenyAll\n`;
const allowing = (...entries) =>
  HEAD + stringify({ credentialPluginPolicy: 'Allowlist', credentialPluginAllowlist: entries });

/** A home with two programs called `plugin`. Each gives its folder's name as the token, and `bin` is on PATH. */
function setUp() {
  const files = scratch();
  for (const folder of ['bin', 'other']) {
    files.write(`${folder}/plugin`, pluginScript());
    files.write(`${folder}/answer`, execCredential({ token: folder }));
  }
  const logger = { ...silentLogger, warn: vi.fn() };
  const load = async (kuberc, user = { exec: execOf('plugin') }, more = {}) => {
    if (kuberc !== undefined) files.write('.kube/kuberc', kuberc);
    const kubeconfig = files.write('config', kubeconfigOf({ server: 'https://127.0.0.1:6443' }, user));
    const env = { HOME: files.directory, PATH: files.path('bin') + delimiter + process.env.PATH, ...more };
    return (await loadConfig({ kubeconfig }, { clock: systemClock, logger, env })).credentials;
  };
  const token = async (...args) => (await (await load(...args)).get()).authorization.replace('Bearer ', '');
  return { files, logger, load, token };
}

test.each([
  ['no file', undefined],
  ['an empty file', '# nothing yet\n---\n'],
  ['no policy', `${HEAD}# credentialPluginPolicy: DenyAll\naliases: [{name: g, command: get}]\n`],
  ['the older version', HEAD.replace('beta', 'alpha')],
  ['a later version with no policy', `${HEAD.replace('v1beta1', 'v9')}aliases: []\n`],
  ['AllowAll', `${HEAD}credentialPluginPolicy: AllowAll\n`],
  ['an empty policy', `${HEAD}credentialPluginPolicy: ""\n`],
  ['a command', allowing({ command: 'absent' }, { command: 'plugin' })],
  ['a name', allowing({ name: 'plugin' })],
  ['a later version first', `${DENY.replace('v1beta1', 'v9')}---\n${allowing({ command: 'plugin' })}`],
])('a plugin runs with %s', async (_, kuberc) => {
  expect(await setUp().token(kuberc)).toBe('bin');
});

test.each([
  ['DenyAll', DENY, 'is DenyAll'],
  ['DenyAll as Windows saves it', Buffer.from(`\uFEFF${DENY.replaceAll('\n', '\r\n')}`, 'utf16le'), 'is DenyAll'],
  ['another command', allowing({ command: 'sh' }), 'is not in the credentialPluginAllowlist'],
  ['a pattern', allowing({ command: 'plug*' }), 'is not in the credentialPluginAllowlist'],
  ['an empty allowlist', allowing(), 'needs an entry'],
  ['an empty entry', allowing({ command: 'plugin' }, {}), '"command" is missing'],
  ['a name and a command that differ', allowing({ name: 'plugin', command: 'sh' }), 'differ'],
  ['a path that is not normal', allowing({ command: 'plugin' }, { command: '/a/../b' }), 'no "." or ".."'],
  ['an allowlist under AllowAll', allowing({ command: 'sh' }).replace(': Allowlist', ': AllowAll'), 'needs the policy'],
  ['an allowlist alone', `${HEAD}credentialPluginAllowlist: [{command: sh}]\n`, 'at the top level'],
  ['an unknown policy', DENY.replace('DenyAll', 'denyall'), 'must be AllowAll, DenyAll or Allowlist'],
  ['a misspelt key', DENY.replace('Policy', 'Polcy'), 'at the top level'],
  ['an indented key', `${HEAD}defaults:\n- command: get\n  credentialPluginPolicy: DenyAll\n`, 'at the top level'],
  ['a policy in a second document', `${HEAD}---\n${DENY}`, 'at the top level'],
  ['a policy in the older version', DENY.replace('beta', 'alpha'), 'at the top level'],
  ['a policy in an unknown version', DENY.replace('v1beta1', 'v9'), 'at the top level'],
  ['broken YAML', `${HEAD}\taliases: [`, 'not valid YAML'],
])('a plugin is refused with %s, and a user without one is not', async (_, kuberc, message) => {
  const { files, load, token } = setUp();
  const error = await load(kuberc).catch((thrown) => thrown);
  expect(error).toBeInstanceOf(ConfigError);
  expect(error.message).toContain(message);
  expect(error.message).toContain(files.path('.kube/kuberc'));
  expect(await token(kuberc, { token: 'own', exec: execOf('plugin') })).toBe('own');
  expect(existsSync(files.path('bin/runs'))).toBe(false);
});

test('KUBERC names another file, which must exist, or turns kuberc off', async () => {
  const { files, token } = setUp();
  for (const env of [{ KUBERC: 'off' }, { KUBECTL_KUBERC: 'false' }, { KUBERC: files.write('mine', HEAD) }]) {
    expect(await token(DENY, undefined, env)).toBe('bin');
  }
  await expect(token(HEAD, undefined, { KUBERC: files.path('absent') })).rejects.toThrow('no such file');
  expect(await token(HEAD, { token: 'own' }, { KUBERC: files.path('absent') })).toBe('own');
});

test('a home that cannot be entered, or none at all, has no kuberc', async () => {
  const { files, token } = setUp();
  // Permissions do not stop root, but a link to itself does.
  symlinkSync('loop', files.path('loop'));
  expect(await token(undefined, undefined, { HOME: files.path('loop') })).toBe('bin');
  replaceBuiltin(os, 'homedir', () => {
    throw new Error('uv_os_homedir returned ENOENT');
  });
  expect(await token(undefined, undefined, { HOME: undefined })).toBe('bin');
});

test('a pipe is refused, as its policy would be gone by the second read', async () => {
  const { files, token } = setUp();
  execFileSync('mkfifo', [files.path('pipe')]);
  await expect(token(HEAD, undefined, { KUBERC: files.path('pipe') })).rejects.toThrow('is a pipe');
});

test('an unknown key costs a warning', async () => {
  const { logger, token } = setUp();
  expect(await token(`${HEAD}colour: blue\n`)).toBe('bin');
  expect(logger.warn).toHaveBeenCalledWith({ unknown: ['colour'] }, expect.stringContaining('no plugin policy'));
});

test('the policy is read again before each run', async () => {
  const { files, load } = setUp();
  const credentials = await load(HEAD);
  credentials.invalidate(await credentials.get());
  files.write('.kube/kuberc', DENY);
  await expect(credentials.get()).rejects.toThrow('is DenyAll');
  expect(files.read('bin/runs')).toBe('\n');
});

describe('an allowlist', () => {
  test('matches a name and a path that lead to the same place on PATH', async () => {
    const { files, token } = setUp();
    expect(await token(allowing({ command: files.path('bin/plugin') }))).toBe('bin');
    expect(await token(allowing({ command: 'plugin' }), { exec: execOf('./bin/plugin') })).toBe('bin');
  });

  test('matches no namesake, no link, and nothing in a relative folder of PATH', async () => {
    const { files, token } = setUp();
    const kuberc = allowing({ command: 'plugin' });
    symlinkSync('bin/plugin', files.path('plugin'));
    for (const command of ['./other/plugin', './plugin']) {
      await expect(token(kuberc, { exec: execOf(command) })).rejects.toThrow('is not in the');
    }
    await expect(token(kuberc, undefined, { PATH: relative('.', files.path('bin')) })).rejects.toThrow('not found');
  });

  test("is not led astray by a PATH in the plugin's env", async () => {
    const { files, token } = setUp();
    const env = [{ name: 'PATH', value: files.path('other') + delimiter + process.env.PATH }];
    expect(await token(allowing({ command: 'plugin' }), { exec: execOf('plugin', { env }) })).toBe('bin');
  });
});
