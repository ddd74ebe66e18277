/** RFC 3339 in whole seconds, as the server stores times. */
export function timestamp(wallMs: number): string {
  return new Date(wallMs).toISOString().replace(/\.\d+/, '');
}
