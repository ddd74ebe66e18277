import { InvalidArgumentError } from 'commander';
import type { KubeObject } from '../../api/object.ts';
import { toError, UsageError } from '../../core/errors.ts';
import { checkLabel } from '../../labels/label.ts';

export interface Ownership {
  readonly label: string;
  readonly owner: string;
}

export interface WantedCondition {
  readonly type: string;
  readonly status: string;
}

export type Goal = 'create' | 'delete' | WantedCondition;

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

export function parseCondition(text: string): WantedCondition {
  const [, type, status = 'True'] = /^condition=([^=]+)(?:=([^=]+))?$/i.exec(text) ?? [];
  if (!type) throw new InvalidArgumentError('Write condition=TYPE or condition=TYPE=STATUS, such as condition=Ready.');
  return { type, status };
}

export function parseGoal(text: string): Goal {
  const word = text.toLowerCase();
  if (word === 'create' || word === 'delete') return word;
  if (word.startsWith('condition')) return parseCondition(text);
  throw new InvalidArgumentError('Write condition=TYPE[=STATUS], create or delete.');
}

/** Reads `pod/web-0` or `pod web-0`. */
export function parseObject(first: string, second: string | undefined): { type: string; name: string } {
  const text = second === undefined ? first : `${first}/${second}`;
  const [, type, name] = /^([^/]+)\/([^/]+)$/.exec(text) ?? [];
  if (!type || !name) throw new UsageError(`name one object, such as pod/web-0, not ${JSON.stringify(text)}`);
  return { type, name };
}

interface WithConditions extends KubeObject {
  readonly status?: { readonly observedGeneration?: number; readonly conditions?: unknown };
}

/** Case does not matter. A condition that describes an earlier generation of the object is not met. */
export function meets({ metadata, status }: WithConditions, wanted: WantedCondition): boolean {
  const same = (found: unknown, text: string): boolean => String(found).toLowerCase() === text.toLowerCase();
  const conditions = Array.isArray(status?.conditions) ? status.conditions : [];
  const condition = conditions.find((candidate) => same(candidate?.type, wanted.type));
  const observed = condition?.observedGeneration ?? status?.observedGeneration ?? Infinity;
  return same(condition?.status, wanted.status) && observed >= (metadata.generation ?? 0);
}
