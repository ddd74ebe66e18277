// Changes values in the text of a kubeconfig. Printing the parsed document again would also change its layout.
import { type Document, isAlias, isMap, isScalar, isSeq, parseAllDocuments, type Scalar, type YAMLMap } from 'yaml';
import { ConfigError } from '../../core/errors.ts';

/** Text that every YAML parser reads as a string without quotes. */
const PLAIN = /^[A-Za-z][\w.~+/=-]{5,}$/;

/** Sets keys in the auth-provider's `config` of a user. The caller should check the result by parsing it. */
export function setProviderConfig(
  text: string,
  user: string,
  values: Readonly<Record<string, string | undefined>>,
): string {
  let edited = text;
  for (const [key, value] of Object.entries(values)) if (value !== undefined) edited = set(edited, user, key, value);
  return edited;
}

function set(text: string, name: string, key: string, value: string): string {
  // The parser does not take a lone CR for a line break. Replacing it moves no offset.
  const [document] = parseAllDocuments(text.replace(/\r(?!\n)/g, '\n'), { logLevel: 'silent', uniqueKeys: false });
  const at = (node: unknown, ...keys: string[]): unknown =>
    keys.reduce((parent, step) => document && lookUp(document, parent, step), node);
  const users = at(document?.contents, 'users');
  const user = isSeq(users) && users.items.find((item) => (at(item, 'name') as Scalar | undefined)?.value === name);
  const config = at(user, 'user', 'auth-provider', 'config');
  if (!isMap(config)) throw new ConfigError("the user's auth-provider has no config");
  const old = at(config, key);
  return isScalar(old) ? replace(text, old, value) : insert(text, config, key, value);
}

/** The node under `key`, through aliases and merge keys. */
function lookUp(document: Document, parent: unknown, key: string): unknown {
  const resolved = (node: unknown): unknown => (isAlias(node) ? node.resolve(document) : node);
  const map = resolved(parent);
  if (!isMap(map)) return undefined;
  const own = (name: string): unknown =>
    resolved(map.items.findLast((pair) => isScalar(pair.key) && pair.key.value === name)?.value);
  const merged = own('<<');
  const sources = isSeq(merged) ? merged.items : [merged];
  return own(key) ?? sources.map((source) => lookUp(document, source, key)).find(Boolean);
}

function replace(text: string, old: Scalar, value: string): string {
  if (old.value === value) return text;
  const [start = 0, end = 0] = old.range ?? [];
  // The range of a block scalar includes its last line break, and that of an empty value has no space around it.
  const source = text.slice(start, end).trimEnd();
  const plain = old.type === 'PLAIN' && old.value !== null && PLAIN.test(value);
  const written = plain ? value : JSON.stringify(value);
  const before = source === '' && text[start - 1] === ':' ? ' ' : '';
  const after = text[start + source.length] === '#' ? ' ' : '';
  return text.slice(0, start) + before + written + after + text.slice(start + source.length);
}

/** Puts the new pair before the mapping's first. */
function insert(text: string, map: YAMLMap, key: string, value: string): string {
  const [start = 0] = (map.items[0]?.key as Scalar | undefined)?.range ?? [];
  const head = text.slice(0, start);
  const lineBreak = /\r\n?|\n/.exec(text)?.[0] ?? '\n';
  const indent = ' '.repeat(head.length - head.lastIndexOf(lineBreak.slice(-1)) - 1);
  const quoted = JSON.stringify(value);
  return head + (map.flow ? `"${key}": ${quoted}, ` : `${key}: ${quoted}${lineBreak}${indent}`) + text.slice(start);
}
