import { once } from 'node:events';
import { mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { syncBuiltinESMExports } from 'node:module';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import { onTestFinished, vi } from 'vitest';
import { stringify } from 'yaml';

/** A folder that lasts for one test. `write` saves text or bytes as they are, and anything else as YAML. */
export function scratch() {
  const directory = mkdtempSync(join(tmpdir(), 'kinform-config-'));
  onTestFinished(() => rmSync(directory, { recursive: true, force: true }));
  const path = (name) => join(directory, name);
  const write = (name, content) => {
    mkdirSync(dirname(path(name)), { recursive: true });
    const raw = typeof content === 'string' || Buffer.isBuffer(content);
    writeFileSync(path(name), raw ? content : stringify(content, { version: '1.1' }), { mode: 0o700 });
    return path(name);
  };
  return { directory, path, write, read: (name) => readFileSync(path(name), 'utf8') };
}

/** A kubeconfig whose one cluster, user and context are each called `main`. */
export function kubeconfigOf(cluster, user, context = {}) {
  return {
    apiVersion: 'v1',
    kind: 'Config',
    'current-context': 'main',
    clusters: [{ name: 'main', cluster }],
    users: [{ name: 'main', user }],
    contexts: [{ name: 'main', context: { cluster: 'main', user: 'main', ...context } }],
  };
}

export const base64 = (text) => Buffer.from(text).toString('base64');

export const EXEC_V1 = 'client.authentication.k8s.io/v1';

/** A user's `exec` entry. */
export const execOf = (command, rest = {}) => ({ apiVersion: EXEC_V1, interactiveMode: 'Never', command, ...rest });

/** What a plugin prints. */
export const execCredential = (status, apiVersion = EXEC_V1) =>
  JSON.stringify({ apiVersion, kind: 'ExecCredential', status });

/** A plugin that adds a line to `runs`, runs `before`, and prints the file `answer`, all beside itself. */
export const pluginScript = (before = '') => `#!/bin/sh\ncd "\${0%/*}"\necho >> runs\n${before}\ncat answer\n`;

/** An unsigned JWT that expires at `ms`. */
export const jwtUntil = (ms) => `e30.${Buffer.from(JSON.stringify({ exp: ms / 1000 })).toString('base64url')}.SECRET`;

/** Has `server` listen on loopback for one test, and gives its port. */
export async function listen(server) {
  const sockets = new Set();
  server.on('connection', (socket) => sockets.add(socket.on('error', () => {})));
  await once(server.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => {
    server.close();
    for (const socket of sockets) socket.destroy();
  });
  return server.address().port;
}

/** Replaces a function of one of Node's modules for one test, also for those who import it by name. */
export function replaceBuiltin(module, name, replacement) {
  const spy = vi.spyOn(module, name).mockImplementation(replacement);
  syncBuiltinESMExports();
  onTestFinished(() => {
    spy.mockRestore();
    syncBuiltinESMExports();
  });
}
