// A key or a token is easily given in place of its file's path, and no pattern matches every kind of token.
// So errors quote only what is known to be a path, or plainly reads as one.
import { existsSync } from 'node:fs';

const NAME = /^[\p{L}\p{N}_.~@ /\\-]{0,255}$/u;
const EXTENSION = /\.[a-z]{2,10}$/;
/** Such as `k8s`, `Staging`, `node12` or `20240102`. */
const WORD = /^(.{0,4}|\p{L}\p{Ll}{0,14}\d{0,4}|\d{0,8})$/u;

function readsAsName(text: string): boolean {
  if (!NAME.test(text)) return false;
  return EXTENSION.test(text) || text.split(/[^\p{L}\p{N}]/u).every((word) => WORD.test(word));
}

/** The longest start of `path` that exists. */
function existingPart(path: string): string {
  let found = '';
  for (const [segment] of path.matchAll(/[^/\\]*[/\\]|.+/gs)) {
    if (!existsSync(found + segment)) break;
    found += segment;
  }
  return found;
}

/** Whether an error may hold all of `path`. */
export function isQuotable(path: string): boolean {
  return readsAsName(path) || readsAsName(path.slice(existingPart(path).length));
}

/** `path` in quotes, for an error. A part that does not exist and may be a credential is left out. */
export function quotePath(path: string): string {
  if (isQuotable(path)) return JSON.stringify(path);
  return `${JSON.stringify(`${existingPart(path)}…`)} (the name is left out, as it may be content in place of a path)`;
}
