const VERSION = /^v(\d+)(?:(alpha|beta)(\d+))?$/;

/**
 * Sorts versions in the order in which Kubernetes APIs get them: v1alpha1, v1beta1, v1, v2alpha1, v2. Other names come
 * last. The server's priority would put v2alpha1 below v1, so that adding it would change the stored version.
 */
export function oldestFirst(a: string, b: string): number {
  const [left, right] = [rank(a), rank(b)];
  const difference = left.map((part, index) => part - (right[index] ?? 0)).find((part) => part !== 0);
  return difference ?? (a < b ? -1 : a > b ? 1 : 0);
}

function rank(version: string): number[] {
  const [matched, major, stage, minor] = VERSION.exec(version) ?? [];
  if (!matched) return [Number.MAX_SAFE_INTEGER, 0, 0];
  return [Number(major), stage === 'alpha' ? 0 : stage === 'beta' ? 1 : 2, Number(minor ?? 0)];
}
