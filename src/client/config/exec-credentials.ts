import { basename } from 'node:path';
import { isatty } from 'node:tty';
import type { Clock } from '../../core/clock.ts';
import { ConfigError } from '../../core/errors.ts';
import { quotePath } from '../../core/quote-path.ts';
import { legacyHookDecode } from '../../vendor/encoding.ts';
import { Fields } from './fields.ts';
import { checkKeyPair } from './pem.ts';
import { bearer, type CredentialSource, type Issued, type Surroundings } from './refreshing.ts';
import { runPlugin } from './run-plugin.ts';

const V1 = 'client.authentication.k8s.io/v1';
const V1BETA1 = 'client.authentication.k8s.io/v1beta1';

/** Credentials from the user's exec plugin. `describeCluster` gives what `provideClusterInfo` hands to it. */
export async function execSource(
  user: Fields,
  describeCluster: () => object,
  surroundings: Surroundings,
): Promise<CredentialSource> {
  const { clock, env } = surroundings;
  const exec = user.child('exec');
  const apiVersion = exec.required('apiVersion');
  if (apiVersion !== V1 && apiVersion !== V1BETA1) {
    throw exec.error(`"apiVersion" must be ${V1} or ${V1BETA1}; update the plugin and write the kubeconfig again`);
  }
  const mode = exec.text('interactiveMode') ?? (apiVersion === V1BETA1 ? 'IfAvailable' : '');
  if (!['Never', 'IfAvailable', 'Always'].includes(mode)) {
    throw exec.error('"interactiveMode" must be Never, IfAvailable or Always');
  }
  const written = exec.required('command');
  // A bare name is looked up on PATH; any other is a path from the kubeconfig's folder.
  const command = basename(written) === written ? written : (exec.path('command') ?? written);
  const subject = `the exec plugin ${quotePath(command)} of ${user.subject}`;
  const plugin = { subject, command, args: exec.texts('args'), installHint: exec.text('installHint') };
  const added = Object.fromEntries(
    exec.children('env').map((item) => [item.required('name'), item.text('value') ?? '']),
  );
  const cluster = exec.flag('provideClusterInfo') ? describeCluster() : undefined;
  const { allowedCommand, lookPath } = await import('./kuberc.ts');
  await allowedCommand(plugin, surroundings);

  return async (signal) => {
    const interactive = mode !== 'Never' && isatty(0);
    if (mode === 'Always' && !interactive) throw new ConfigError(`${subject} needs a terminal, and stdin is not one`);
    const info = JSON.stringify({ kind: 'ExecCredential', apiVersion, spec: { cluster, interactive } });
    // The policy and the programs on PATH may have changed since the last run.
    const allowed = await allowedCommand(plugin, surroundings);
    // Node looks only in the PATH that the plugin is given, while kubectl looks in its own.
    const hidden = added.PATH !== undefined && !(await lookPath(allowed, added));
    const file = (hidden && (await lookPath(allowed, env))) || allowed;
    const run = { ...plugin, command: file, interactive, env: { ...env, ...added, KUBERNETES_EXEC_INFO: info } };
    const output = legacyHookDecode(await runPlugin(run, clock, signal));
    const { parseDocuments } = await import('./documents.ts');
    const [answer] = parseDocuments(output, `the output of ${subject}`);
    return toIssued(new Fields(answer, `the output of ${subject}`), apiVersion, clock);
  };
}

function toIssued(answer: Fields, apiVersion: string, clock: Clock): Issued {
  if (answer.text('apiVersion') !== apiVersion || (answer.text('kind') ?? 'ExecCredential') !== 'ExecCredential') {
    throw answer.error(`it must be an ExecCredential of ${apiVersion}, as the kubeconfig says`);
  }
  const status = answer.child('status');
  const token = status.text('token');
  const cert = status.text('clientCertificateData');
  const key = status.text('clientKeyData');
  if (cert || key) checkKeyPair(cert, key, answer.subject);
  else if (!token) throw answer.error('its status has neither a token nor a client certificate');
  const expiry = status.text('expirationTimestamp');
  const expiresAt = expiry ? Date.parse(expiry) : Infinity;
  if (Number.isNaN(expiresAt)) throw status.error('"expirationTimestamp" must be an RFC 3339 time');
  return {
    credential: { ...(token && bearer(token, `the token in ${answer.subject}`)), ...(cert && { cert, key }) },
    fresh: () => clock.now() < expiresAt,
  };
}
