import { checkSelectorLength } from '../core/limits.ts';
import { type Labels, quote, SelectorError } from './label.ts';
import { parseText } from './parse-text.ts';
import { formatRequirement, meetsAll, type Requirement, requirement } from './requirement.ts';

/** Text such as `app in (web,api),!canary`, or a `LabelSelector` from an object's spec. Empty, it matches everything. */
export type Selector =
  | string
  | {
      readonly matchLabels?: Labels | undefined;
      readonly matchExpressions?:
        | readonly {
            readonly key: string;
            readonly operator: string;
            readonly values?: readonly string[] | undefined;
          }[]
        | undefined;
    };

/** The terms of a selector, sorted and without repeats. Throws a SelectorError for one that the server would refuse. */
export function parseSelector(selector: Selector): readonly Requirement[] {
  if (typeof selector === 'string') checkSelectorLength(selector);
  const terms = typeof selector === 'string' ? parseText(selector) : parseObject(selector);
  const byText = new Map(terms.map((term) => [formatRequirement(term), term]));
  const texts = [...byText.keys()].sort();
  if (typeof selector !== 'string') checkSelectorLength(texts.join(','));
  return Object.freeze(texts.map((text) => byText.get(text) as Requirement));
}

/** The text to send to the server. It does not depend on spacing, order, repeats or the selector's form. */
export function formatSelector(selector: Selector): string {
  return parseSelector(selector).map(formatRequirement).join(',');
}

/** Whether `labels` match. To test many objects, pass the result of `parseSelector`. */
export function matchesSelector(selector: Selector | readonly Requirement[], labels: Labels | undefined): boolean {
  return meetsAll(toRequirements(selector), labels);
}

export function toRequirements(selector: Selector | readonly Requirement[]): readonly Requirement[] {
  const parsed = Array.isArray(selector) && selector.every((term) => Array.isArray(term?.values));
  return parsed ? selector : parseSelector(selector as Selector);
}

/** Anything unexpected is refused: ignoring it would select more than was meant, perhaps everything. */
function parseObject(selector: Exclude<Selector, string>): Requirement[] {
  if (!isRecord(selector)) throw new SelectorError(`a selector is a string or a LabelSelector, not ${quote(selector)}`);
  const { matchLabels, matchExpressions, ...rest } = selector;
  const [unknown] = Object.keys(rest);
  if (unknown !== undefined) {
    throw new SelectorError(`a LabelSelector has no field ${quote(unknown)}; put plain labels under "matchLabels"`);
  }
  if (!isRecord(matchLabels ?? {})) throw new SelectorError('"matchLabels" must map label keys to values');
  if (!Array.isArray(matchExpressions ?? [])) throw new SelectorError('"matchExpressions" must be a list');
  return [
    ...Object.entries(matchLabels ?? {}).map(([key, value]) => requirement(key, 'In', [value])),
    ...(matchExpressions ?? []).map((item) => parseExpression(item?.key, item?.operator, item?.values ?? [])),
  ];
}

function parseExpression(key: string, operator: string, values: readonly string[]): Requirement {
  const takesValues = operator === 'In' || operator === 'NotIn';
  if (!takesValues && operator !== 'Exists' && operator !== 'DoesNotExist') {
    throw new SelectorError(
      `the operator for ${quote(key)} must be In, NotIn, Exists or DoesNotExist, not ${quote(operator)}`,
    );
  }
  if (!Array.isArray(values) || takesValues !== values.length > 0) {
    throw new SelectorError(
      `${operator} on ${quote(key)} takes ${takesValues ? 'a list of one or more' : 'no'} values`,
    );
  }
  return requirement(key, operator, values);
}

function isRecord(value: unknown): boolean {
  return Object.prototype.toString.call(value) === '[object Object]';
}
