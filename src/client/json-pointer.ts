/** A JSON-patch path in which each segment stays text: `jsonPointer('metadata', 'labels', 'example.com/tier')`. */
export function jsonPointer(...segments: readonly (string | number)[]): string {
  return segments.map((segment) => `/${String(segment).replaceAll('~', '~0').replaceAll('/', '~1')}`).join('');
}
