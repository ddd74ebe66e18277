/** Microseconds since the epoch. A missing or unreadable time is the epoch. */
export function parseMicros(time: string | undefined): number {
  const ms = Date.parse(time ?? '');
  return Number.isNaN(ms) ? 0 : ms * 1000 + Number(/\.\d{3}(\d{1,3})/.exec(time ?? '')?.[1]?.padEnd(3, '0') ?? 0);
}

/** Go reads these fields as MicroTime, which takes exactly six fractional digits. */
export function formatMicros(micros: number): string {
  const whole = Math.floor(micros);
  const digits = String(whole % 1000).padStart(3, '0');
  return `${new Date((whole - (whole % 1000)) / 1000).toISOString().slice(0, -1)}${digits}Z`;
}
