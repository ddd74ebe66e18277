import { InvalidArgumentError } from 'commander';
import { parseCondition, type WantedCondition } from '../condition.ts';

export type Goal = 'create' | 'delete' | WantedCondition;

export function parseGoal(text: string): Goal {
  const word = text.toLowerCase();
  if (word === 'create' || word === 'delete') return word;
  if (word.startsWith('condition')) return parseCondition(text);
  throw new InvalidArgumentError('Write condition=TYPE[=STATUS], create or delete.');
}
