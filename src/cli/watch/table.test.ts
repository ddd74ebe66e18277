import fc from 'fast-check';
import { expect, test } from 'vitest';
import { Job, Pod } from '../../api/builtins.ts';
import { advanced, age, kubectlAge } from './ages.ts';
import { Columns } from './columns.ts';
import { clip, Grid, wrap } from './layout.ts';
import { compareKeys, parseSortBy, sortKeyOf, sortValueOf } from './order.ts';
import { SortedRows } from './sorted-rows.ts';
import { fieldSelectorsOf } from './target.ts';
import { summaryOf } from './view.ts';
import { moved, type Place, viewportAt } from './viewport.ts';

const MINUTE = 60_000;
const named = (name) => ({ metadata: { name } }) as never;
const rowOf = (cells, metadata = {}) =>
  ({
    metadata,
    columns: Object.keys(cells).map((name) => ({ name, type: name === 'Renewed' ? 'date' : 'string' })),
    cells: Object.values(cells),
    receivedAt: 0,
  }) as never;

test.each([
  [Pod, { Restarts: '3 (30s ago)', Age: '9m', Timeout: '5m' }, '3 (2m30s ago)|11m|5m'],
  [Pod, { Renewed: '3h', 'Last Seen': '<unknown>', 'Last Schedule': '1s' }, '3h2m|<unknown>|2m1s'],
  [Pod, { Renewed: '2020-01-01T00:00:00Z', Duration: '5s' }, '2020-01-01T00:00:00Z|5s'],
  [Job, { Status: 'Running', Duration: '5s' }, 'Running|2m5s'],
  [Job, { Status: 'Complete', Duration: '5s' }, 'Complete|5s'],
  [Job, { Completions: '1/10', Duration: '5s' }, '1/10|2m5s'],
  [Job, { Completions: '1/1 of 2', Duration: '5s' }, '1/1 of 2|5s'],
])('two minutes later, row %# has moved its ages and nothing else', (resource, cells, expected) => {
  expect(new Columns(resource, {}).cells(rowOf(cells), 2 * MINUTE).join('|')).toBe(expected);
});

test("the creation time makes an age exact, but a wrong local clock cannot move it from the server's", () => {
  const ageOf = (createdAt, now) =>
    new Columns(Pod, {}).cells(rowOf({ Age: '25m' }, { creationTimestamp: new Date(createdAt).toISOString() }), now)[0];
  expect([ageOf(-25.5 * MINUTE, 0.4 * MINUTE), ageOf(-25.5 * MINUTE, 0.5 * MINUTE)]).toEqual(['25m', '26m']);
  expect([ageOf(-90 * MINUTE, 0), ageOf(90 * MINUTE, 0)]).toEqual(['25m', '25m']);
});

test('ages are written as Kubernetes writes them, and read back', () => {
  const minutes = [1.99, 2, 9.5, 10.5, 179, 181, 480, 47 * 60, 49 * 60, 192 * 60, 731 * 1440, 2921 * 1440];
  const texts = minutes.map((count) => kubectlAge(count * MINUTE));
  expect(texts.join(' ')).toBe('119s 2m 9m30s 10m 179m 3h1m 8h 47h 2d1h 8d 2y1d 8y');
  expect(texts.map((text) => advanced(text, 0))).toEqual(texts);
});

test('a version that comes again is a repeat only if no more than its ages differ', () => {
  const isRepeat = (cells) => new Columns(Pod, {}).isRepeat(rowOf({ Restarts: '1 (5s ago)', Age: '5s' }), rowOf(cells));
  expect(isRepeat({ Restarts: '1 (9s ago)', Age: '9s' })).toBe(true);
  expect(isRepeat({ Restarts: '2 (9s ago)', Age: '9s' })).toBe(false);
});

test('ages', () => {
  expect([-5, 119, 120, 7200, 172_800].map((seconds) => age(seconds * 1000))).toEqual(['0s', '119s', '2m', '2h', '2d']);
});

test('aligns and clips by terminal cells, not by characters', () => {
  const grid = new Grid([]);
  grid.fit(['日本語', 'x']);
  expect([grid.line(['日本語', 'x']), grid.line(['ab', 'y'])]).toEqual(['日本語   x', 'ab       y']);
  expect([clip('日本語', 6), clip('日本語', 4), clip('👩‍🚀'.repeat(1e5), 5)]).toEqual(['日本語', '日…', '👩‍🚀👩‍🚀…']);
});

test('wraps by terminal cells, and clips the last line', () => {
  expect([wrap('日本語日本語', 5, 3), wrap('abcdefgh', 3, 2)]).toEqual([
    ['日本', '語日', '本語'],
    ['ab', 'cd…'],
  ]);
});

test('a name stays a name in the field selector', () => {
  expect(fieldSelectorsOf(['a,b=c'], 'x=y')).toEqual(['metadata.name=a\\,b\\=c,x=y']);
  expect(fieldSelectorsOf([], undefined)).toEqual([undefined]);
});

test('sorts what lacks the field first, then numbers and quantities, then text', () => {
  const path = parseSortBy('{.list[0]}');
  const lists = ['no list', [-1], ['100m'], [2], ['1k'], ['1Ki'], ['1e6'], ['v10'], ['v2'], ['va']];
  const keys = lists.map((list, at) => sortKeyOf(named(`${99 - at}`), sortValueOf(path, { list })));
  expect([...keys].reverse().sort(compareKeys)).toEqual(keys);
  expect(() => parseSortBy('.a=b')).toThrow('one JSONPath');
});

test('rows stay in order through any changes', () => {
  const change = fc.tuple(fc.constantFrom('a1', 'a01', 'a2', 'a10', 'b'), fc.constantFrom(1, 2, 'x', undefined, null));
  const property = fc.property(fc.array(fc.array(change)), (frames) => {
    const [rows, model] = [new SortedRows(), new Map()];
    for (const frame of frames) {
      for (const [name, value] of frame) {
        if (value === null) rows.delete(named(name));
        else rows.set(named(name), value);
        model.set(name, value === null ? [] : { ...sortKeyOf(named(name), value), row: named(name) });
      }
      expect(rows.entries()).toEqual([...model.values()].flat().sort(compareKeys));
    }
  });
  fc.assert(property, { seed: 1 });
});

test('with 10,000 rows, a change and a move look at a few dozen of them', () => {
  const rows = new SortedRows();
  for (let i = 0; i < 10_000; i++) rows.set(named(`pod-${(i * 7919) % 10_000}`), undefined);
  let looks = 0;
  const counting = { get: () => void looks++ };
  for (const entry of rows.entries()) Object.defineProperty(entry, 'value', counting);
  rows.set(named('pod-5000a'), undefined);
  rows.delete(named('pod-7'));
  const layout = { tables: [rows.entries()], height: 11, headers: true };
  expect(viewportAt(moved('end', 'pageUp', layout), layout)).toMatchObject({ top: 9980, shown: 10 });
  expect(rows.entries()[5000].row).toEqual(named('pod-5000a'));
  expect(looks).toBeLessThan(200);
});

test('paging through stacked tables shows every row, in either direction, and never overfills the screen', () => {
  const sizes = fc.array(fc.nat(9), { maxLength: 5 });
  const property = fc.property(sizes, fc.integer({ min: 2, max: 12 }), fc.boolean(), (counts, height, headers) => {
    const tables = counts.map((length) => Array.from({ length }, (_, i) => sortKeyOf(named(`${i}`), undefined)));
    const layout = { tables, height, headers };
    for (const [from, move] of [
      ['home', 'pageDown'],
      ['end', 'pageUp'],
    ] as const) {
      const seen = new Set();
      for (let [place, page]: [Place, number] = [from, 0]; page < 50; page++, place = moved(place, move, layout)) {
        const { top, shown, slices } = viewportAt(place, layout);
        expect(shown + (headers ? 2 * slices.length - 1 : 0)).toBeLessThanOrEqual(height);
        for (let row = top; row < top + shown; row++) seen.add(row);
      }
      expect(seen.size).toBe(tables.flat().length);
    }
  });
  fc.assert(property, { seed: 1 });
});

test('no title, cell or label holds a control character', () => {
  const columns = new Columns(Pod, { labelColumns: ['a'], showLabels: true });
  const row = rowOf({ 'x\u009b': ['\u001b[2J'] }, { labels: { a: '\u202e' } });
  expect([columns.titles(row), columns.cells(row, 0)]).toEqual([
    ['X\\u009b', 'A', 'LABELS'],
    ['[\\u001b[2J]', '\\u202e', 'a=\\u202e'],
  ]);
});

test('a view is as fresh as the worst of its informers', () => {
  const section = (state, since) => ({
    informers: [{ size: 2, freshness: { state, since: new Date(since), reconnects: 1, relists: 0 } }],
  });
  const sections = [section('synced', 0), section('stale', 9), section('stale', 5), section('syncing', 1)];
  expect(summaryOf(sections as never)).toMatchObject({ state: 'stale', since: new Date(5), size: 8, reconnects: 4 });
});
