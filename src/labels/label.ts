import { UsageError } from '../core/errors.ts';

/** An object's `metadata.labels`. */
export type Labels = Readonly<Record<string, string>>;

/** A label or a selector is one that the server would refuse. */
export class SelectorError extends UsageError {}

const NAME = /^[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$/;
const DNS_LABEL = /^[a-z0-9]([-a-z0-9]*[a-z0-9])?$/;
const NAME_RULE = 'up to 63 letters, digits, "-", "_" and ".", with a letter or digit at each end';

/** Throws a SelectorError unless `key`, and `value` if given, can be a label. */
export function checkLabel(key: string, value?: string): void {
  if (typeof key !== 'string' || !isKey(key)) {
    throw new SelectorError(
      `${quote(key)} is not a label key: write ${NAME_RULE}, after an optional prefix such as "example.com/"`,
    );
  }
  if (value !== undefined) checkValue(key, value);
}

export function checkValue(key: string, value: unknown): void {
  if (typeof value !== 'string')
    throw new SelectorError(`the value of the label "${key}" must be a string, not ${quote(value)}`);
  if (value !== '' && !NAME.test(value)) {
    throw new SelectorError(`${quote(value)} is not a value for the label "${key}": write ${NAME_RULE}`);
  }
}

function isKey(key: string): boolean {
  const slash = key.indexOf('/');
  if (slash < 0) return NAME.test(key);
  if (slash > 253 || !NAME.test(key.slice(slash + 1))) return false;
  return key
    .slice(0, slash)
    .split('.')
    .every((part) => DNS_LABEL.test(part));
}

/** `constructor` is a valid key, so inherited properties must not count. */
export function labelValue(labels: Labels | undefined, key: string): string | undefined {
  const value = labels?.[key];
  return typeof value === 'string' ? value : undefined;
}

/** A user's input, short enough for a message. */
export function quote(input: unknown): string {
  if (typeof input !== 'string') return typeof input === 'object' && input !== null ? 'an object' : String(input);
  return JSON.stringify(input.length > 100 ? `${input.slice(0, 100)}…` : input);
}
