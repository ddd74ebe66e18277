import { checkLabel, checkValue, type Labels, labelValue, quote, SelectorError } from './label.ts';

/** One term of a selector. `a=b` is `In` with one value, and `a!=b` is `NotIn`. */
export interface Requirement {
  readonly key: string;
  readonly operator: 'In' | 'NotIn' | 'Exists' | 'DoesNotExist' | 'Gt' | 'Lt';
  /** Sorted, without repeats. */
  readonly values: readonly string[];
}

export function requirement(key: string, operator: Requirement['operator'], values: readonly string[]): Requirement {
  checkLabel(key);
  for (const value of values) checkValue(key, value);
  if ((operator === 'Gt' || operator === 'Lt') && int64(values[0]) === undefined) {
    throw new SelectorError(
      `the label "${key}" can be compared only with a 64-bit whole number, not ${quote(values[0])}`,
    );
  }
  return Object.freeze({ key, operator, values: Object.freeze([...new Set(values)].sort()) });
}

/** Whether the term can hold only for labels that have its key. */
export function needsKey({ operator }: Requirement): boolean {
  return operator !== 'NotIn' && operator !== 'DoesNotExist';
}

export function meetsAll(requirements: readonly Requirement[], labels: Labels | undefined): boolean {
  for (const term of requirements) if (!meets(term, labels)) return false;
  return true;
}

export function meets(term: Requirement, labels: Labels | undefined): boolean {
  const value = labelValue(labels, term.key);
  if (value === undefined) return !needsKey(term);
  switch (term.operator) {
    case 'In':
      return contains(term.values, value);
    case 'NotIn':
      return !contains(term.values, value);
    case 'Exists':
      return true;
    case 'DoesNotExist':
      return false;
    default: {
      const actual = int64(value);
      const bound = int64(term.values[0]);
      if (actual === undefined || bound === undefined) return false;
      return term.operator === 'Gt' ? actual > bound : actual < bound;
    }
  }
}

export function formatRequirement({ key, operator, values }: Requirement): string {
  switch (operator) {
    case 'In':
      return values.length === 1 ? `${key}=${values[0]}` : `${key} in (${values.join(',')})`;
    case 'NotIn':
      return values.length === 1 ? `${key}!=${values[0]}` : `${key} notin (${values.join(',')})`;
    case 'Exists':
      return key;
    case 'DoesNotExist':
      return `!${key}`;
    default:
      return `${key}${operator === 'Gt' ? '>' : '<'}${values[0]}`;
  }
}

const longLists = new WeakMap<readonly string[], ReadonlySet<string>>();

function contains(values: readonly string[], value: string): boolean {
  if (values.length <= 16) return values.includes(value);
  let set = longLists.get(values);
  if (!set) {
    set = new Set(values);
    longLists.set(values, set);
  }
  return set.has(value);
}

/** A label's value cannot start with a sign. */
function int64(text = ''): bigint | undefined {
  if (!/^\d+$/.test(text)) return undefined;
  const value = BigInt(text);
  return value < 2n ** 63n ? value : undefined;
}
