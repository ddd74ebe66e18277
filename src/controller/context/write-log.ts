// A run's writes as lines of text, for the debug log and `inspect`.

/** The result of an apply that was not sent. */
export const SKIPPED = 'skipped';

/** Adds a line. Once there are `limit` lines, a write that was sent takes the place of the first that was skipped. */
export function addLine(lines: string[], line: string, limit: number): void {
  if (lines.length === limit && !isSkipped(line)) {
    const skipped = lines.findIndex(isSkipped);
    if (skipped >= 0) lines.splice(skipped, 1);
  }
  if (lines.length < limit) lines.push(line);
}

function isSkipped(line: string): boolean {
  return line.endsWith(`: ${SKIPPED}`);
}
