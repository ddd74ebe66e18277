// A tracked read is held as one short string, since a controller keeps several for each of its keys.
import type { Read } from '../../cache/read-check.ts';
import { formatSelector } from '../../labels/index.ts';

/** `ctx.served` is tracked as a read is. */
export type Question = Read | { readonly type: 'served'; readonly namespace?: undefined };

/** The namespace is empty for all of them. `subject` is a name, a selector's text or an index, and `value` an index's. */
export type IdParts = readonly [
  cache: number,
  type: Question['type'],
  namespace: string,
  subject: string,
  value?: string,
];

export function idOf(...parts: IdParts): string {
  return JSON.stringify(parts);
}

export function partsOf(id: string): IdParts {
  return JSON.parse(id);
}

export function idOfQuestion(cache: number, question: Question): string {
  const namespace = question.namespace ?? '';
  switch (question.type) {
    case 'get':
      return idOf(cache, 'get', namespace, question.name);
    case 'list':
      return idOf(cache, 'list', namespace, question.selector ? formatSelector(question.selector) : '');
    case 'index':
      return idOf(cache, 'index', namespace, question.index, question.value);
    case 'served':
      return idOf(cache, 'served', '', '');
  }
}
