const VERSION = /^v(\d+)(?:(alpha|beta)(\d+))?$/;

/**
 * Sorts by Kubernetes' version priority, lowest first: names of no known form, then alpha, beta and stable versions,
 * each by their numbers.
 */
export function byPriority(a: string, b: string): number {
  const [left, right] = [rank(a), rank(b)];
  const difference = left.map((part, index) => part - (right[index] ?? 0)).find((part) => part !== 0);
  return difference ?? (a < b ? 1 : a > b ? -1 : 0);
}

function rank(version: string): number[] {
  const [matched, major, stage, minor] = VERSION.exec(version) ?? [];
  if (!matched) return [0, 0, 0];
  return [stage === 'alpha' ? 1 : stage === 'beta' ? 2 : 3, Number(major), Number(minor ?? 0)];
}
