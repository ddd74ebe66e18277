import { UsageError } from '../core/errors.ts';

/** The rule for the names of namespaces, and for each part of a dotted name. */
export function isDnsLabel(name: unknown): boolean {
  return typeof name === 'string' && /^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$/.test(name);
}

/** The stricter rule for Services, and for the names and versions in a CRD. */
export function isLetterLabel(name: unknown): boolean {
  return isDnsLabel(name) && !/^\d/.test(name as string);
}

export function checkDnsLabel(what: string, name: string): string {
  if (isDnsLabel(name)) return name;
  throw new UsageError(
    `${what} must be up to 63 lower-case letters, digits and "-", with no "-" at an end, not ${JSON.stringify(name)}`,
  );
}
