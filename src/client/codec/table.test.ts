import { expect, test } from 'vitest';
import { ConfigMap } from '../../api/builtins.ts';
import { DecodeError } from '../../core/errors.ts';
import { tableCodec } from './table.ts';

const codec = tableCodec(ConfigMap, 'cells');
const type = { kind: 'Table', apiVersion: 'meta.k8s.io/v1' };
const columnDefinitions = [{ name: 'Náme', type: 'string', format: 'name', description: 'not "rows": [', priority: 1 }];
const columns = [{ name: 'Náme', type: 'string', format: 'name', wide: true }];
const row = (name, more = {}) => ({ cells: [name], object: { metadata: { name, resourceVersion: '7', ...more } } });
const lines = (...events) =>
  Buffer.from(events.map(([type, object]) => `${JSON.stringify({ type, object })}\n`).join(''));

test('a list gives the same rows wherever it is cut, and fails if it ends there', () => {
  const table = { ...type, metadata: { resourceVersion: '9' }, columnDefinitions, rows: [row('a'), row('é')] };
  const bytes = Buffer.from(JSON.stringify(table));
  for (let cut = 0; cut < bytes.length; cut++) {
    const [whole, short] = [codec.list(''), codec.list('')];
    expect([...whole.push(bytes.subarray(0, cut)), ...whole.push(bytes.subarray(cut))]).toMatchObject([
      { metadata: { name: 'a' }, columns, cells: ['a'] },
      { metadata: { name: 'é' }, columns, cells: ['é'] },
    ]);
    expect(whole.end()).toEqual({ resourceVersion: '9' });
    short.push(bytes.subarray(0, cut));
    expect(() => short.end()).toThrow(DecodeError);
  }
});

test('the columns of a watch may come with the bookmark that ends an empty streaming list', () => {
  const end = row('', { annotations: { 'k8s.io/initial-events-end': 'true' } });
  const events = lines(
    ['BOOKMARK', { ...type, columnDefinitions, rows: [end] }],
    ['ADDED', { ...type, columnDefinitions: null, rows: [row('a')] }],
    ['BOOKMARK', { ...type, metadata: { resourceVersion: '8' }, rows: [] }],
  );
  expect(codec.watch('').push(events)).toMatchObject([
    { type: 'BOOKMARK', resourceVersion: '7', initialEventsEnd: true },
    { type: 'ADDED', object: { columns, cells: ['a'] } },
    { type: 'BOOKMARK', resourceVersion: '8', initialEventsEnd: false },
  ]);
});

test('an object whose own kind is Table is a plain object', () => {
  const object = { kind: 'Table', apiVersion: 'example.com/v1', metadata: { name: 'orders' } };
  expect(codec.watch('').push(lines(['ADDED', object]))).toMatchObject([
    { object: { metadata: { name: 'orders' }, columns: [], cells: [] } },
  ]);
});
