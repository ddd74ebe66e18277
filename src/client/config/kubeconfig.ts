import { homedir } from 'node:os';
import { delimiter, dirname, join, resolve } from 'node:path';
import { Fields } from './fields.ts';
import { readOptionalFile, readTextFile } from './files.ts';

/** One or more kubeconfig files. Each entry remembers the file that it came from. */
export interface Kubeconfig {
  /** Names the files in errors. */
  readonly subject: string;
  readonly currentContext: string | undefined;
  readonly clusters: ReadonlyMap<string, Fields>;
  readonly users: ReadonlyMap<string, Fields>;
  readonly contexts: ReadonlyMap<string, Fields>;
}

const ROLE = 'the kubeconfig';

export async function readKubeconfig(path: string): Promise<Kubeconfig> {
  return parse(await readTextFile(path, ROLE), path);
}

/** The files that kubectl reads when none is named. */
export function defaultPaths(env: NodeJS.ProcessEnv): string[] {
  if (!env.KUBECONFIG) return [join(env.HOME || homedir(), '.kube', 'config')];
  return [...new Set(env.KUBECONFIG.split(delimiter))].filter(Boolean);
}

/** Merges those of `paths` that exist; undefined if none does. The first file to use a name gives the whole entry. */
export async function mergeKubeconfigs(paths: readonly string[]): Promise<Kubeconfig | undefined> {
  const files: Kubeconfig[] = [];
  for (const path of paths) {
    const text = await readOptionalFile(path, ROLE);
    if (text !== undefined) files.push(await parse(text, path));
  }
  if (files.length === 0) return undefined;
  const lastFirst = files.toReversed();
  return {
    subject: files.map(({ subject }) => subject).join(' merged with '),
    currentContext: files.find(({ currentContext }) => currentContext)?.currentContext,
    clusters: new Map(lastFirst.flatMap(({ clusters }) => [...clusters])),
    users: new Map(lastFirst.flatMap(({ users }) => [...users])),
    contexts: new Map(lastFirst.flatMap(({ contexts }) => [...contexts])),
  };
}

async function parse(text: string, path: string): Promise<Kubeconfig> {
  // A pod on its service account never pays for the YAML parser.
  const { parseDocuments } = await import('./documents.ts');
  const subject = `${ROLE} ${JSON.stringify(path)}`;
  const [document] = parseDocuments(text, subject);
  return toKubeconfig(new Fields(document, subject, dirname(resolve(path))));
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
