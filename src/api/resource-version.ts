const DECIMAL = /^(0|[1-9][0-9]*)$/;

/**
 * Orders two resourceVersions of one resource: negative when `a` is older.
 * kube-apiserver issues decimal integers. An aggregated server need not, and then the result is NaN.
 */
export function compareVersions(a: string, b: string): number {
  if (a === b) return 0;
  if (!DECIMAL.test(a) || !DECIMAL.test(b)) return Number.NaN;
  return a.length - b.length || (a < b ? -1 : 1);
}
