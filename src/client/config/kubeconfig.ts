import { homedir } from 'node:os';
import { delimiter, dirname, join, resolve } from 'node:path';
import { ConfigError, LimitError } from '../../core/errors.ts';
import { Fields } from './fields.ts';
import { MAX_FILE_BYTES, readOptionalFile, readTextFile } from './files.ts';

/** One or more kubeconfig files. Each entry remembers the file that it came from. */
export interface Kubeconfig {
  /** Names the files in errors. */
  readonly subject: string;
  readonly currentContext: string | undefined;
  readonly clusters: ReadonlyMap<string, Fields>;
  readonly users: ReadonlyMap<string, Fields>;
  readonly contexts: ReadonlyMap<string, Fields>;
  /** The absolute path of the file that defines each user. Empty for text and for an object. */
  readonly userFiles: ReadonlyMap<string, string>;
}

const ROLE = 'the kubeconfig';
/** Text has another author, who could stall the event loop with many. kubectl writes none. */
const MAX_TEXT_ALIASES = 100;
/** In YAML or JSON. A list of paths such as `/etc/clusters:/etc/users` does not match. */
const TOP_LEVEL_KEY = /\b(apiVersion|clusters|contexts|users)(["']\s*:|:[\s[])/;

export async function readKubeconfig(path: string): Promise<Kubeconfig> {
  refuseContent('kubeconfig', path);
  return parseFile(await readTextFile(path, ROLE), path);
}

/** Reads the option `kubeconfigText`. The caller must check that the entries it uses are self-contained. */
export async function parseKubeconfigText(text: string): Promise<Kubeconfig> {
  const subject = 'the kubeconfigText';
  if (Buffer.byteLength(text) > MAX_FILE_BYTES) {
    throw new LimitError(`${subject} is larger than the limit of ${MAX_FILE_BYTES >> 20} MiB`);
  }
  if (text.trim() === '') throw new ConfigError(`${subject} is empty`);
  if (text.includes('\0'))
    throw new ConfigError(`${subject} has NUL characters; it may be UTF-16 that was read as UTF-8`);
  return parse(text, subject, '.', MAX_TEXT_ALIASES);
}

function refuseContent(option: string, value: string): void {
  const encoded = isBase64Kubeconfig(value);
  if (!encoded && !value.includes('\n') && !TOP_LEVEL_KEY.test(value)) return;
  const advice = `${encoded ? 'decode it from base64, and ' : ''}pass it to connect as kubeconfigText`;
  throw new ConfigError(`${option} must be the path of a file, but it looks like the content of one; ${advice}`);
}

function isBase64Kubeconfig(text: string): boolean {
  if (/[^\w\s+/=-]/.test(text)) return false;
  // Without its NULs, UTF-16 matches too.
  return TOP_LEVEL_KEY.test(Buffer.from(text, 'base64').toString('latin1').replaceAll('\0', ''));
}

/** The files that kubectl reads when none is named. */
export function defaultPaths(env: NodeJS.ProcessEnv): string[] {
  if (!env.KUBECONFIG) return [join(env.HOME || homedir(), '.kube', 'config')];
  refuseContent('KUBECONFIG', env.KUBECONFIG.trim());
  return [...new Set(env.KUBECONFIG.split(delimiter))].filter(Boolean);
}

/** Merges those of `paths` that exist; undefined if none does. The first file to use a name gives the whole entry. */
export async function mergeKubeconfigs(paths: readonly string[]): Promise<Kubeconfig | undefined> {
  const files: Kubeconfig[] = [];
  for (const path of paths) {
    const text = await readOptionalFile(path, ROLE);
    if (text !== undefined) files.push(await parseFile(text, path));
  }
  if (files.length === 0) return undefined;
  const lastFirst = files.toReversed();
  return {
    subject: files.map(({ subject }) => subject).join(' merged with '),
    currentContext: files.find(({ currentContext }) => currentContext)?.currentContext,
    clusters: new Map(lastFirst.flatMap(({ clusters }) => [...clusters])),
    users: new Map(lastFirst.flatMap(({ users }) => [...users])),
    contexts: new Map(lastFirst.flatMap(({ contexts }) => [...contexts])),
    userFiles: new Map(lastFirst.flatMap(({ userFiles }) => [...userFiles])),
  };
}

export async function parseFile(text: string, path: string): Promise<Kubeconfig> {
  const file = resolve(path);
  const kubeconfig = await parse(text, `${ROLE} ${JSON.stringify(path)}`, dirname(file));
  return { ...kubeconfig, userFiles: new Map([...kubeconfig.users.keys()].map((name) => [name, file])) };
}

async function parse(text: string, subject: string, directory: string, maxAliases?: number): Promise<Kubeconfig> {
  if (isBase64Kubeconfig(text)) {
    throw new ConfigError(`${subject} is still in base64, as a Secret's data is; decode it first`);
  }
  // A pod on its service account never pays for the YAML parser.
  const { parseDocuments } = await import('./documents.ts');
  const [document] = parseDocuments(text, subject, maxAliases);
  return toKubeconfig(new Fields(document, subject, directory));
}

export function toKubeconfig(root: Fields): Kubeconfig {
  if ((root.text('kind') ?? 'Config') !== 'Config' || (root.text('apiVersion') ?? 'v1') !== 'v1') {
    throw root.error('its "kind" must be exactly Config, and its "apiVersion" v1');
  }
  return {
    subject: root.subject,
    currentContext: root.text('current-context'),
    clusters: byName(root, 'cluster'),
    users: byName(root, 'user'),
    contexts: byName(root, 'context'),
    userFiles: new Map(),
  };
}

function byName(root: Fields, kind: string): Map<string, Fields> {
  const entries = new Map<string, Fields>();
  for (const item of root.children(`${kind}s`)) {
    const name = item.text('name') ?? '';
    const label = `${kind} ${JSON.stringify(name)}`;
    if (entries.has(name)) throw root.error(`${label} is defined twice`);
    entries.set(name, item.child(kind, `${label} in ${root.subject}`));
  }
  return entries;
}
