import 'reflect-metadata';
import { KeyObject, webcrypto } from 'node:crypto';
import { mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import * as x509 from '@peculiar/x509';
import { onTestFinished } from 'vitest';
import { stringify } from 'yaml';

/** A folder that lasts for one test. `write` saves text or bytes as they are, and anything else as YAML. */
export function scratch() {
  const directory = mkdtempSync(join(tmpdir(), 'kinform-config-'));
  onTestFinished(() => rmSync(directory, { recursive: true, force: true }));
  const path = (name) => join(directory, name);
  const write = (name, content) => {
    mkdirSync(dirname(path(name)), { recursive: true });
    const raw = typeof content === 'string' || Buffer.isBuffer(content);
    writeFileSync(path(name), raw ? content : stringify(content), { mode: 0o700 });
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

const ALGORITHM = { name: 'ECDSA', namedCurve: 'P-256', hash: 'SHA-256' };

/** A certificate and key for `subject`, such as `CN=ann`. Without an issuer it is an authority. */
export async function certificate(subject, issuer?) {
  const keys = await webcrypto.subtle.generateKey(ALGORITHM, true, ['sign', 'verify']);
  const made = await x509.X509CertificateGenerator.create({
    subject,
    issuer: issuer?.subject ?? subject,
    notBefore: new Date(Date.now() - 60_000),
    publicKey: keys.publicKey,
    signingKey: issuer?.signingKey ?? keys.privateKey,
    signingAlgorithm: ALGORITHM,
    extensions: [
      new x509.BasicConstraintsExtension(!issuer),
      new x509.SubjectAlternativeNameExtension([{ type: 'ip', value: '127.0.0.1' }]),
    ],
  });
  const key = KeyObject.from(keys.privateKey).export({ type: 'pkcs8', format: 'pem' });
  return { subject, signingKey: keys.privateKey, cert: `${made.toString('pem')}\n`, key };
}
