// The template is a working project for the kind App. A new project is that one with other names in it.
import { readdir, readFile } from 'node:fs/promises';
import { join, relative } from 'node:path';
import { Script } from 'node:vm';
import type { ProjectNames } from './names.ts';

/** The content of each file, by its path in the project. */
export type Files<Content = string> = ReadonlyMap<string, Content>;

const PLACEHOLDERS = /"KINFORM_SOURCE"|kind: 'App'|`App`|\b(?:app-operator|example\.com|apps|App|app)\b/g;
const COMMENTS_AND_STRINGS = /\/\/.*|\/\*[\s\S]*?\*\/|'.*?'/g;

/** npm leaves some dotfiles out of a package, so the template has `_gitignore` for `.gitignore`. */
export async function readTemplate(dir: string): Promise<Files> {
  const files = new Map<string, string>();
  for (const entry of await readdir(dir, { recursive: true, withFileTypes: true })) {
    const path = join(entry.parentPath, entry.name);
    if (entry.isFile()) files.set(relative(dir, path).replace(/^_/, '.'), await readFile(path, 'utf8'));
  }
  return files;
}

/** `dependency` is the value of `kinform` in the project's package.json. */
export function render(template: Files, names: ProjectNames, dependency: string): Files {
  const { type, variable } = identifiersFor(names.kind, template);
  const values: Record<string, string> = {
    '"KINFORM_SOURCE"': JSON.stringify(dependency),
    "kind: 'App'": `kind: '${names.kind}'`,
    '`App`': `\`${names.kind}\``,
    'app-operator': names.project,
    'example.com': names.group,
    apps: names.plural,
    App: type,
    app: variable,
  };
  // One pass, so that a name that contains a placeholder is not replaced again.
  const fill = (text: string): string => text.replace(PLACEHOLDERS, (placeholder) => values[placeholder] as string);
  return new Map([...template].map(([path, text]) => [path, fill(text)]));
}

/** `Deployment`, `Function` and `Package` are fine kinds, but the code cannot use those words for them. */
function identifiersFor(kind: string, template: Files): { type: string; variable: string } {
  const sources = [...template].filter(([path]) => path.endsWith('.ts')).map(([, text]) => text);
  const code = sources.join('\n').replace(COMMENTS_AND_STRINGS, '').replace(PLACEHOLDERS, '');
  const used = new Set(code.match(/\w+/g));
  const isFree = (name: string): boolean => !used.has(name) && !(name in globalThis) && !isReserved(name);
  // DNSRecord gives dnsRecord.
  const lowered = kind.replace(/^[A-Z]+(?![a-z])|^[A-Z]/, (capitals) => capitals.toLowerCase());
  return { type: isFree(kind) ? kind : `${kind}Resource`, variable: isFree(lowered) ? lowered : 'resource' };
}

/** Asks the JavaScript parser. The script is never run. */
function isReserved(word: string): boolean {
  try {
    new Script(`'use strict'; async function f(${word}) {}`);
    return false;
  } catch {
    return true;
  }
}
