// Checks what a reconciler asks of a status, before anything is read or sent.
import { encodeBody } from '../../client/body.ts';
import { isRecord } from '../../client/codec/wire.ts';
import { LimitError, UsageError } from '../../core/errors.ts';
import { checkKnown } from '../../core/options.ts';
import type { ConditionInput, StatusOptions } from '../types.ts';
import type { StatusIntent } from './status.ts';

export type Change = Omit<StatusIntent, 'generation'>;

export function statusChange(change: object, options: StatusOptions = {}): Change {
  checkKnown('setStatus', options, ['replace']);
  if (!isRecord(change)) throw new UsageError("setStatus takes an object with the status's fields");
  const { conditions = [], ...fields } = change;
  if (!Array.isArray(conditions)) {
    throw new UsageError('cannot write status.conditions: it must be a list; to remove one, call removeCondition');
  }
  for (const [name, value] of Object.entries(fields)) {
    try {
      encodeBody({ status: { [name]: value } });
    } catch (cause) {
      throw cause instanceof LimitError
        ? new UsageError(`cannot write status.${name}: ${cause.message}`, { cause })
        : cause;
    }
  }
  return { fields, conditions, replaces: options.replace, observes: true };
}

export function conditionChange(condition: ConditionInput): Change {
  return { fields: {}, conditions: [condition], observes: false };
}

export function conditionRemoval(type: string): Change {
  if (typeof type !== 'string' || type === '') throw new UsageError("removeCondition takes a condition's type");
  return { fields: {}, conditions: [], removes: type, observes: false };
}
