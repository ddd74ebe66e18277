import { InvalidArgumentError } from 'commander';
import { toError, UsageError } from '../../core/errors.ts';
import { checkLabel } from '../../labels/label.ts';

export interface Ownership {
  readonly label: string;
  readonly owner: string;
}

export function parseOwnership(text: string): Ownership {
  const [, label, owner] = /^([^=]+)=(.+)$/s.exec(text) ?? [];
  // An empty owner is a valid label value, but is far more often a shell variable that was not set.
  if (!label || !owner) throw new InvalidArgumentError('Write KEY=OWNER, such as claimed-by=job-42.');
  try {
    checkLabel(label, owner);
  } catch (error) {
    throw new InvalidArgumentError(toError(error).message);
  }
  return { label, owner };
}

/** Reads `pod/web-0` or `pod web-0`. */
export function parseObject(first: string, second: string | undefined): { type: string; name: string } {
  const text = second === undefined ? first : `${first}/${second}`;
  const [, type, name] = /^([^/]+)\/([^/]+)$/.exec(text) ?? [];
  if (!type || !name) throw new UsageError(`name one object, such as pod/web-0, not ${JSON.stringify(text)}`);
  return { type, name };
}
