import fc from 'fast-check';
import { expect, test } from 'vitest';
import { matchesSelector } from '../../labels/index.ts';
import { idOfQuestion, partsOf } from './read-id.ts';
import { SelectorReads } from './selector-reads.ts';

const term = fc.constantFrom('a=1', 'a=2', 'b=1', 'b in (1,2)', 'a in (2,3)', 'c', '!c', 'b!=1', 'a>1', 'c=');
const namespace = fc.constantFrom('', 'shop');
const id = fc
  .record({ namespace, selector: fc.array(term, { minLength: 1, maxLength: 3 }).map((terms) => terms.join()) })
  .map((list) => idOfQuestion(0, { type: 'list', ...list }));
const labels = fc.dictionary(fc.constantFrom('a', 'b', 'c'), fc.constantFrom('', '1', '2', '3'));

test('finds exactly the selectors that match, as they come and go', () => {
  const property = fc.property(fc.array(fc.tuple(id, namespace, labels), { minLength: 10, maxLength: 30 }), (steps) => {
    const reads = new SelectorReads();
    const held = new Set();
    for (const [id, namespace, labels] of steps) {
      if (held.delete(id)) reads.delete(id);
      else if (held.add(id)) reads.add(id);
      const expected = [...held].filter(
        (id) => partsOf(id)[2] === namespace && matchesSelector(partsOf(id)[3], labels),
      );
      expect(reads.match(namespace, labels).sort()).toEqual(expected.sort());
    }
  });
  fc.assert(property, { seed: 1, numRuns: 60 });
});
