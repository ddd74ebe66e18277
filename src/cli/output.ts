import { terminalSafe } from '../core/text.ts';

/** Writes one line of results to stdout. False means that the reader is behind: wait for `drain`. */
export function print(line: string): boolean {
  return process.stdout.write(`${terminalSafe(line)}\n`);
}

let aroundNote: ((write: () => void) => void) | undefined;

/** Has each note written through `around`, so that a live view can make room for it. Returns the undo. */
export function interceptNotes(around: (write: () => void) => void): () => void {
  aroundNote = around;
  return () => {
    aroundNote = undefined;
  };
}

/** Writes progress, scope or an error to stderr, as one line. */
export function note(text: string): void {
  const lines = text.split(/\r?\n/).map((line) => line.trim());
  const write = (): void => void process.stderr.write(`${terminalSafe(lines.filter(Boolean).join(' '))}\n`);
  if (aroundNote) aroundNote(write);
  else write();
}

/** One word of a command line that the user may paste into a shell. */
export function shellQuoted(text: string): string {
  return /^[\w./-]+$/.test(text) ? text : `'${text.replaceAll("'", `'\\''`)}'`;
}
