import { isDnsLabel, isLetterLabel } from '../../api/names.ts';
import { UsageError } from '../../core/errors.ts';
import type { InitFlags } from './command.ts';

/** Each of these is safe to write, unquoted and unescaped, in source code, JSON and Markdown. */
export interface ProjectNames {
  /** Of the npm package, and of the operator's objects in a cluster. */
  readonly project: string;
  readonly group: string;
  readonly kind: string;
  readonly plural: string;
}

const MAX_CRD_NAME = 253;
/** With `List` after it, a kind must fit in 63 characters. */
const MAX_KIND = 59;
/** The manifests add suffixes to it, and the results must fit in 63 characters. */
const MAX_PROJECT = 40;

/** Checks the flags by the API server's rules for a CRD. `folder` is the last part of the project's path. */
export function projectNames(folder: string, { group, kind, plural = pluralOf(kind) }: InitFlags): ProjectNames {
  const refuse = (flag: string, value: string, rule: string): never => {
    throw new UsageError(`--${flag} must be ${rule}, not ${JSON.stringify(value)}`);
  };
  if (!group.includes('.') || !group.split('.').every(isDnsLabel)) {
    refuse('group', group, 'a lowercase domain name with a dot, such as example.com');
  }
  if (/(^|\.)(k8s|kubernetes)\.io$/.test(group)) refuse('group', group, 'a domain that Kubernetes does not reserve');
  if (!/^[A-Z][A-Za-z0-9]*$/.test(kind) || kind.length > MAX_KIND) {
    refuse('kind', kind, `up to ${MAX_KIND} ASCII letters and digits that start with a capital, such as App`);
  }
  if (!isLetterLabel(plural)) {
    refuse('plural', plural, 'up to 63 lowercase letters, digits and "-" that start with a letter, such as apps');
  }
  if (`${plural}.${group}`.length > MAX_CRD_NAME) {
    throw new UsageError(`--plural and --group make the CRD's name, which may have at most ${MAX_CRD_NAME} characters`);
  }
  return { project: projectName(folder, kind), group, kind, plural };
}

function pluralOf(kind: string): string {
  const singular = kind.toLowerCase();
  if (/[^aeiou]y$/.test(singular)) return `${singular.slice(0, -1)}ies`;
  return /(s|x|z|ch|sh)$/.test(singular) ? `${singular}es` : `${singular}s`;
}

/** The folder's name if it can name a Service, give or take its case and separators. Otherwise one from the kind. */
function projectName(folder: string, kind: string): string {
  const name = folder.toLowerCase().replace(/[\s_.]+/g, '-');
  if (isLetterLabel(name) && name.length <= MAX_PROJECT) return name;
  const suffix = '-operator';
  return kind.toLowerCase().slice(0, MAX_PROJECT - suffix.length) + suffix;
}
