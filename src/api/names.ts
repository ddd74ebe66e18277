import { UsageError } from '../core/errors.ts';

/** The rule for the names of namespaces and Services, and for each part of a dotted name. */
export function checkDnsLabel(what: string, name: string): string {
  if (typeof name === 'string' && /^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$/.test(name)) return name;
  throw new UsageError(
    `${what} must be up to 63 lower-case letters, digits and "-", with no "-" at an end, not ${JSON.stringify(name)}`,
  );
}
