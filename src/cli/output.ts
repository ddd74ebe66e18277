/** Control characters, line separators, and the marks that reorder text. */
const UNSAFE = /[\p{Cc}\p{Zl}\p{Zp}\p{Bidi_Control}]/gu;

/** Text from a cluster or a user, made unable to move the cursor or start an escape sequence. It stays valid in JSON. */
export function terminalSafe(text: string): string {
  return text.replace(UNSAFE, (character) => `\\u${character.charCodeAt(0).toString(16).padStart(4, '0')}`);
}

/** Writes one line of results to stdout. False means that the reader is behind: wait for `drain`. */
export function print(line: string): boolean {
  return process.stdout.write(`${terminalSafe(line)}\n`);
}

/** Writes progress, scope or an error to stderr, as one line. */
export function note(text: string): void {
  const lines = text.split(/\r?\n/).map((line) => line.trim());
  process.stderr.write(`${terminalSafe(lines.filter(Boolean).join(' '))}\n`);
}
