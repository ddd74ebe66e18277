import { InvalidArgumentError } from 'commander';
import type { KubeObject } from '../../api/object.ts';
import { meets, parseCondition, type WantedCondition } from '../condition.ts';
import { hasField, parseField, type WantedField } from './field.ts';

export type Goal = 'create' | 'delete' | WantedCondition | WantedField;

export const GOALS = 'condition=TYPE[=STATUS], jsonpath=PATH[=VALUE], create or delete';

export function parseGoal(text: string, previous?: Goal): Goal {
  if (previous) throw new InvalidArgumentError('Give --for once. For two goals, run the command twice.');
  const word = text.toLowerCase();
  if (word === 'create' || word === 'delete') return word;
  if (word.startsWith('condition')) return parseCondition(text);
  if (word.startsWith('jsonpath=')) return parseField(text.slice('jsonpath='.length));
  throw new InvalidArgumentError(`Write ${GOALS}.`);
}

/** Ends the sentence "waiting for it to…". */
export function describeGoal(goal: Goal): string {
  if (typeof goal === 'string') return `be ${goal}d`;
  return `have ${'path' in goal ? goal.text : `${goal.type}=${goal.status}`}`;
}

/** `object` is what has the name now, and `uid` belongs to what had it when it was last seen. */
export function isReached(goal: Goal, object: KubeObject | undefined, uid: string | undefined): boolean {
  // A namesake that takes the object's place, even unseen during an outage, means that it was deleted.
  if (goal === 'delete') return !object || object.metadata.uid !== uid;
  if (!object) return false;
  return goal === 'create' || ('path' in goal ? hasField(object, goal) : meets(object, goal));
}
