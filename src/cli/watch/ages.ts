// The server writes an age as text, such as `5m3s`, when it sends a row. This keeps that text moving.

const SECONDS = { y: 365 * 86_400, d: 86_400, h: 3600, m: 60, s: 1 } as const;
type Unit = keyof typeof SECONDS;

/** The units that Kubernetes uses for an age of less than so many seconds. */
const RANGES: readonly (readonly [below: number, major: Unit, minor?: Unit])[] = [
  [2 * SECONDS.m, 's'],
  [10 * SECONDS.m, 'm', 's'],
  [3 * SECONDS.h, 'm'],
  [8 * SECONDS.h, 'h', 'm'],
  [2 * SECONDS.d, 'h'],
  [8 * SECONDS.d, 'd', 'h'],
  [2 * SECONDS.y, 'd'],
  [8 * SECONDS.y, 'y', 'd'],
];

const AGE = /^(\d+)([ydhms])(?:(\d+)([dhms]))?$/;

function unitsOf(seconds: number): readonly [major: Unit, minor?: Unit | undefined] {
  const [, major, minor] = RANGES.find(([below]) => seconds < below) ?? [Infinity, 'y'];
  return [major, minor];
}

/** As kubectl shows an age: `119s`, `2m5s`, `25m`. */
export function kubectlAge(ms: number): string {
  const seconds = Math.max(0, Math.floor(ms / 1000));
  const [major, minor] = unitsOf(seconds);
  const rest = minor ? Math.floor((seconds % SECONDS[major]) / SECONDS[minor]) : 0;
  return `${Math.floor(seconds / SECONDS[major])}${major}${rest ? `${rest}${minor}` : ''}`;
}

/** In the largest unit, up to days, of which there are at least two: `119s`, `2m`. */
export function age(ms: number): string {
  const seconds = Math.max(0, Math.floor(ms / 1000));
  const unit = (['d', 'h', 'm'] as const).find((each) => seconds >= 2 * SECONDS[each]) ?? 's';
  return `${Math.floor(seconds / SECONDS[unit])}${unit}`;
}

/**
 * What the age `text` has become after `elapsedMs`. Other text, such as `<unknown>`, stays as it is.
 * `25m` stands for a whole minute of ages. `estimateMs` picks one of them, and is trusted no further, because it comes
 * from the local clock. Without it, the result may be behind by up to one of its last unit.
 */
export function advanced(text: string, elapsedMs: number, estimateMs = 0): string {
  const [, count, unit, restCount = 0, restUnit = 's'] = AGE.exec(text) ?? [];
  if (!unit) return text;
  const least = Number(count) * SECONDS[unit as Unit] + Number(restCount) * SECONDS[restUnit as Unit];
  const [major, minor = major] = unitsOf(least);
  const thenMs = Math.min(Math.max(least * 1000, estimateMs), (least + SECONDS[minor]) * 1000 - 1);
  return kubectlAge(thenMs + Math.max(0, elapsedMs));
}
