import { expect, test } from 'vitest';
import { UsageError } from '../../core/errors.ts';
import { statusPatch } from './status.ts';

const THEN = '2020-01-01T00:00:00Z';
const NOW = '2025-01-01T00:00:00Z';
const ready = {
  type: 'Ready',
  status: 'True',
  reason: 'Up',
  message: '',
  observedGeneration: 2,
  lastTransitionTime: THEN,
};
const current = {
  observedGeneration: 2,
  n: 1,
  map: { a: 1 },
  list: [{ a: 1 }],
  at: THEN.replace('Z', '.000Z'),
  conditions: [ready],
};

function patchFor({ conditions = [], ...fields }, more = {}, dropped = {}) {
  return statusPatch(
    current,
    { fields, conditions, generation: 2, observes: true, ...more },
    dropped,
    Date.parse(NOW) + 999,
  );
}

test.each([
  {},
  { n: 1, map: {}, absent: undefined },
  { map: { a: 1, b: null }, list: [{ a: 1, b: undefined }] },
  { at: new Date(THEN) },
  { conditions: [{ type: 'Ready', status: true, reason: 'Up' }] },
])('%o changes nothing', (change) => expect(patchFor(change)).toBeUndefined());

test.each([
  [{ n: 0 }, { n: 0 }],
  [{ n: undefined }, { n: null }],
  [{ map: { a: undefined } }, { map: { a: null } }],
  [{ list: [] }, { list: [] }],
  [{ conditions: [{ type: 'Ready', status: true, reason: 'New' }] }, { conditions: [{ ...ready, reason: 'New' }] }],
  [
    { conditions: [{ type: 'Ready', status: false, reason: 'Up' }] },
    { conditions: [{ ...ready, status: 'False', lastTransitionTime: NOW }] },
  ],
])('%o is sent', (change, patch) => expect(patchFor(change)).toEqual({ observedGeneration: 2, ...patch }));

test('a new generation is recorded where it is kept and asked for', () => {
  const change = { conditions: [{ type: 'Ready', status: true, reason: 'Up' }] };
  expect(patchFor({}, { generation: 3 })).toEqual({ observedGeneration: 3 });
  expect(patchFor(change, { generation: 3, observes: false })).toEqual({
    conditions: [{ ...ready, observedGeneration: 3 }],
  });
  expect(patchFor(change, { generation: 3 }, { status: true, conditions: true })).toBeUndefined();
});

test('a condition without a reason or a known status is refused', () => {
  expect(() => patchFor({ conditions: [{ type: 'Ready', status: true }] })).toThrow(UsageError);
  expect(() => patchFor({ conditions: [{ type: 'Ready', status: 'yes', reason: 'Up' }] })).toThrow(UsageError);
});

test('with replace, each given map loses the keys that it leaves out, at any depth, and other fields stay', () => {
  const stored = { other: 1, members: { a: { x: 1, y: 2 }, b: {} } };
  const patch = (fields) => statusPatch(stored, { fields, conditions: [], replaces: true }, {}, 0);
  expect(patch({ members: { a: { x: 1 } } })).toEqual({ members: { a: { x: 1, y: null }, b: null } });
  expect(patch({ members: stored.members })).toBeUndefined();
});

test('a long message is cut between characters, and is then no change', () => {
  const conditions = [{ type: 'Ready', status: true, reason: 'Up', message: `a${'😀'.repeat(40_000)}` }];
  const patch = patchFor({ conditions });
  expect(patch.conditions[0].message).toBe(`a${'😀'.repeat(32_767)}`);
  expect(statusPatch(patch, { fields: {}, conditions, generation: 2 }, {}, 0)).toBeUndefined();
});
