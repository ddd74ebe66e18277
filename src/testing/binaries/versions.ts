/** The first `1.2.3` in a program's `--version` output. */
export function versionIn(text: string): string | undefined {
  return /\d+\.\d+\.\d+/.exec(text)?.[0];
}

export function compareVersions(a: string, b: string): number {
  return a.localeCompare(b, 'en', { numeric: true });
}

export function atLeast(version: string, least: string): boolean {
  return compareVersions(version, least) >= 0;
}

/** Whether `version` is `wanted`, or a patch release of it when `wanted` names only a minor. */
export function satisfies(version: string, wanted: string): boolean {
  return version === wanted || version.startsWith(`${wanted}.`);
}
