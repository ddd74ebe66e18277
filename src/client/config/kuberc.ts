// The credential plugin policy of kuberc, kubectl's file of preferences. Only a user with a plugin has it read.
import { existsSync } from 'node:fs';
import { homedir } from 'node:os';
import { isAbsolute, join, normalize, sep } from 'node:path';
import { ConfigError, toError } from '../../core/errors.ts';
import type { Logger } from '../../core/logger.ts';
import { quotePath } from '../../core/quote-path.ts';
import which from '../../vendor/which.ts';
import { parseDocuments } from './documents.ts';
import { Fields } from './fields.ts';
import { rereadTextFile } from './files.ts';
import type { Surroundings } from './refreshing.ts';
import type { Plugin } from './run-plugin.ts';

const V1BETA1 = 'kubectl.config.k8s.io/v1beta1';
const V1ALPHA1 = 'kubectl.config.k8s.io/v1alpha1';
const POLICY = 'credentialPluginPolicy';
const ALLOWLIST = 'credentialPluginAllowlist';
const KNOWN_KEYS = ['apiVersion', 'kind', 'aliases', 'defaults', 'overrides', POLICY, ALLOWLIST];
/** Finds a policy that is misspelt, wrongly indented, or in a document that does not count. */
const MENTIONS_POLICY = /^[^#\r\n]*(credentials?.?plugin|plugins?.?(policy|allow)|DenyAll)/im;

/** The commands that may run. Undefined allows all. */
type Allowlist = readonly string[] | undefined;

/**
 * The command to run for a plugin, if the policy allows it. Under an allowlist it is the very file that was checked,
 * so a `PATH` in the plugin's own `env` cannot lead to another.
 */
export async function allowedCommand(
  { command, subject }: Pick<Plugin, 'command' | 'subject'>,
  { env, logger }: Surroundings,
): Promise<string> {
  if (env.KUBERC === 'off' || env.KUBECTL_KUBERC?.toLowerCase() === 'false') return command;
  const path = env.KUBERC || defaultKuberc(env);
  if (!path) return command;
  const kuberc = `the kuberc ${quotePath(path)}`;
  const refusal = (why: string): ConfigError => new ConfigError(`${subject} may not run: ${why}`);
  let allowlist: Allowlist;
  try {
    allowlist = parsePolicy(await rereadTextFile(path, 'the kuberc'), kuberc, logger);
  } catch (error) {
    throw refusal(`${toError(error).message}; correct the file, or set KUBERC=off`);
  }
  if (!allowlist) return command;
  if (allowlist.length === 0) throw refusal(`the ${POLICY} of ${kuberc} is DenyAll`);
  const file = await lookPath(command, env);
  if (!file) throw refusal(`it was not found, so it cannot be checked against the ${ALLOWLIST} of ${kuberc}`);
  for (const entry of allowlist) if ((await lookPath(entry, env)) === file) return file;
  throw refusal(`${JSON.stringify(file)} is not in the ${ALLOWLIST} of ${kuberc}`);
}

/** Undefined if there is no such file. A container's user may have no home, or one that it cannot enter. */
function defaultKuberc(env: NodeJS.ProcessEnv): string | undefined {
  try {
    const path = join(env.HOME || homedir(), '.kube', 'kuberc');
    return existsSync(path) ? path : undefined;
  } catch {
    return undefined;
  }
}

/** As in Go, symbolic links are not followed, and a program found through a relative folder does not count. */
export async function lookPath(command: string, env: NodeJS.ProcessEnv): Promise<string | undefined> {
  const found = await which(command, { path: env.PATH, nothrow: true });
  return found && isAbsolute(found) ? found : undefined;
}

/** As in kubectl, the first document of a known version counts. Where kubectl would drop a policy, this throws. */
function parsePolicy(text: string, subject: string, logger: Logger): Allowlist {
  const root = [...parseDocuments(text, subject)]
    .map((value) => new Fields(value, subject))
    .find((item) => item.raw('kind') === 'Preference' && [V1BETA1, V1ALPHA1].includes(item.text('apiVersion') ?? ''));
  if (root?.raw('apiVersion') !== V1BETA1 || !root.keys().includes(POLICY)) {
    if (MENTIONS_POLICY.test(text)) {
      const place = `at the top level of its first document, which must be a Preference of ${V1BETA1}`;
      throw new ConfigError(`${subject}: a policy needs "${POLICY}" ${place}`);
    }
    const unknown = root?.keys().filter((key) => !KNOWN_KEYS.includes(key)) ?? [];
    if (unknown.length > 0) logger.warn({ unknown }, `${subject} has unknown keys and no plugin policy`);
    return undefined;
  }
  const policy = root.text(POLICY) ?? 'AllowAll';
  if (policy === 'Allowlist') {
    const entries = root.children(ALLOWLIST);
    if (entries.length === 0) throw root.error(`the policy Allowlist needs an entry in "${ALLOWLIST}"`);
    return entries.map(commandOf);
  }
  if (policy !== 'AllowAll' && policy !== 'DenyAll') {
    throw root.error(`"${POLICY}" must be AllowAll, DenyAll or Allowlist`);
  }
  if (root.raw(ALLOWLIST) !== undefined) throw root.error(`"${ALLOWLIST}" needs the policy Allowlist`);
  return policy === 'DenyAll' ? [] : undefined;
}

/** kubectl 1.35 calls the field `name`, and later versions call it `command`. */
function commandOf(entry: Fields): string {
  const command = entry.text('name') ?? entry.required('command');
  if (command !== (entry.text('command') ?? command)) throw entry.error('"name" and "command" differ; keep one');
  if (normalize(command) !== command || command.endsWith(sep)) {
    throw entry.error('its path must have no "." or ".." segment, and no extra slash');
  }
  return command;
}
