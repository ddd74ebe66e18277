import { toError } from '../../core/errors.ts';
import { parseSelector, type Requirement, type Selector, SelectorError } from '../../index.ts';
import type { PodProtectorSpec } from './protector.ts';

/** Undefined if the selector cannot be parsed. */
export function validSelector(selector: Selector): readonly Requirement[] | undefined {
  try {
    return parseSelector(selector);
  } catch {
    return undefined;
  }
}

/** Why a protector's pods cannot be found, if either of its selectors is invalid. The CRD lets such a spec through. */
export function selectorError(spec: PodProtectorSpec): Error | undefined {
  for (const field of ['selector', 'aggregationSelector'] as const) {
    try {
      parseSelector(spec[field] ?? {});
    } catch (cause) {
      const effect = field === 'selector' ? 'no pod is guarded' : 'no pod is counted, and every deletion is denied';
      return new SelectorError(`spec.${field} is invalid, so ${effect}: ${toError(cause).message}`, { cause });
    }
  }
  return undefined;
}
