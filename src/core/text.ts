/** The first `max` characters of `text`, counted in code points as the API server does, so that none is split. */
export function truncate(text: string, max: number): string {
  return text.length <= max ? text : [...text.slice(0, 2 * max)].slice(0, max).join('');
}

/** One UTF-16 unit in JSON's `\u0000` form. */
export function unicodeEscape(character: string): string {
  return `\\u${character.charCodeAt(0).toString(16).padStart(4, '0')}`;
}
