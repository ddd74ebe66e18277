/** The first `max` characters of `text`, counted in code points as the API server does, so that none is split. */
export function truncate(text: string, max: number): string {
  return text.length <= max ? text : [...text.slice(0, 2 * max)].slice(0, max).join('');
}

/** One UTF-16 unit in JSON's `\u0000` form. */
export function unicodeEscape(character: string): string {
  return `\\u${character.charCodeAt(0).toString(16).padStart(4, '0')}`;
}

/** Control characters, line separators, and the marks that reorder text. */
const UNSAFE = /[\p{Cc}\p{Zl}\p{Zp}\p{Bidi_Control}]/gu;

/** Text from a cluster or a user, made unable to move the cursor or start an escape sequence. It stays valid in JSON. */
export function terminalSafe(text: string): string {
  return text.replace(UNSAFE, unicodeEscape);
}

/** Up to `most` of the names, and a count of the rest, as in `a, b and 3 more`. `total` may exceed the names given. */
export function listOf(names: readonly string[], most: number, total: number = names.length): string {
  const shown = names.slice(0, most);
  return `${shown.join(', ')}${total > shown.length ? ` and ${total - shown.length} more` : ''}`;
}
