// Where a new project gets kinform from. It is never a bare name, which a registry could resolve to another's package.
import { existsSync } from 'node:fs';
import { readFile } from 'node:fs/promises';
import { dirname, join, relative, resolve, sep } from 'node:path';
import { fileURLToPath } from 'node:url';
import { UsageError } from '../../core/errors.ts';

/** A URL for package.json, or the path of a tarball or a checkout. */
export type Source = { readonly url: string; readonly hadCredentials: boolean } | { readonly path: string };

export const HOW_TO_NAME = "give --kinform the path of kinform's tarball or checkout, or its git URL";

const URL_SCHEME = /^(git|git\+(ssh|https?|file)|ssh|https?):\/\//i;
const HOSTED_GIT = /^(github|gitlab|bitbucket):[\w.-]+(\/[\w.-]+)+(#[\w./:^~@-]+)?$/;
/** git's short form of an SSH address, as in `git@example.com:team/kinform.git`. A number there would be a port. */
const SCP_LIKE = /^(?:git\+ssh:\/\/)?([\w.-]+@[\w.-]+:(?!\d+\/)[\w./~-]+(#[\w./:^~-]+)?)$/;

/** Reads a source as a user or npm writes it. A path is relative to `base`. No error repeats the text. */
export function parseSource(given: string, base: string): Source {
  const text = given.trim();
  if (HOSTED_GIT.test(text)) return { url: text, hadCredentials: false };
  const scp = SCP_LIKE.exec(text);
  if (scp) return { url: `git+ssh://${scp[1]}`, hadCredentials: false };
  if (URL_SCHEME.test(text)) return parseUrl(text);
  if (text.startsWith('file:///')) return { path: fileURLToPath(text) };
  const path = text.replace(/^file:/, '');
  if (path === '' || /^[\w+.-]+:/.test(path))
    throw new UsageError(`kinform's source has no known form; ${HOW_TO_NAME}`);
  return { path: resolve(base, path) };
}

function parseUrl(text: string): Source {
  const url = URL.parse(text);
  // An "@" after the host, unless it starts a scope, is the end of a password that holds a "/" or "#".
  if (!url || (url.host && /[^/]@/.test(url.pathname + url.hash))) {
    throw new UsageError(`kinform's source is not a valid URL; ${HOW_TO_NAME}`);
  }
  if (url.search) {
    throw new UsageError(
      `kinform's URL has a query, which may hold a credential; download the file, and ${HOW_TO_NAME}`,
    );
  }
  // Over SSH the user is an account, such as "git". Over HTTP it is often a token.
  const isSsh = url.protocol.endsWith('ssh:');
  const hadCredentials = Boolean(url.password || (url.username && !isSsh));
  url.password = '';
  if (!isSsh) url.username = '';
  // Without the prefix, npm would download a repository's address as if it were a tarball.
  const needsPrefix = !url.protocol.startsWith('git') && (isSsh || url.pathname.endsWith('.git'));
  return { url: needsPrefix ? `git+${url.href}` : url.href, hadCredentials };
}

/** Where the copy of kinform in `root` came from. npm records that for `npx` and local installs, but not for global ones. */
export async function ownSource(root: string): Promise<Source> {
  if (existsSync(join(root, 'scripts/build.mjs'))) return { path: root };
  for (let project = root; project !== dirname(project); ) {
    project = dirname(project);
    const resolved = await recordedIn(project, root);
    if (resolved) return parseSource(resolved, project);
  }
  throw new UsageError(`cannot tell where this copy of kinform came from; ${HOW_TO_NAME}`);
}

async function recordedIn(project: string, root: string): Promise<string | undefined> {
  try {
    const { packages } = JSON.parse(await readFile(join(project, 'node_modules/.package-lock.json'), 'utf8'));
    const { resolved } = packages[relative(project, root).replaceAll(sep, '/')];
    return typeof resolved === 'string' ? resolved : undefined;
  } catch {
    return undefined;
  }
}
