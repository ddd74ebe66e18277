import fc from 'fast-check';
import { ConfigMap, DecodeError, LimitError, UsageError } from 'kinform';
import { describe, expect, test } from 'vitest';
import { type Entry, envelope, frame, JSON_TYPE, list, PROTOBUF, read } from '../../../test/codec/wire.ts';
import { MAX_EVENT_BYTES } from '../../core/limits.ts';
import { createCodec } from './create.ts';

const TEXTS = ['é 日本 🚀', '"]},{\\', '\\\\', '"items":[', 'x'.repeat(200), '\n'];
const objects = TEXTS.map((text, at) => ({
  apiVersion: 'v1',
  kind: 'ConfigMap',
  metadata: { name: `n${at}` },
  data: { text },
}));
const messages = TEXTS.map((text, at): Entry[] => [
  [1, [[1, `n${at}`]]],
  [
    2,
    [
      [1, 'text'],
      [2, text],
    ],
  ],
]);
const meta = { resourceVersion: '7', continue: 'more', remainingItemCount: 3 };
const bookmark = { metadata: { resourceVersion: '9', annotations: { 'k8s.io/initial-events-end': 'true' } } };
const events = [
  ...objects.map((object) => ({ type: 'ADDED', object })),
  { type: 'BOOKMARK', resourceVersion: '9', initialEventsEnd: true },
  { type: 'ERROR', status: { reason: 'Expired', code: 410 } },
];

const jsonLine = (type: string, object: object) => Buffer.from(`${JSON.stringify({ type, object })}\n`);
const BODIES = {
  [JSON_TYPE]: {
    list: Buffer.from(JSON.stringify({ kind: 'ConfigMapList', metadata: meta, items: objects })),
    frames: [
      ...objects.map((object) => jsonLine('ADDED', object)),
      jsonLine('BOOKMARK', bookmark),
      jsonLine('ERROR', { reason: 'Expired', code: 410 }),
    ],
    status: Buffer.from('{"kind":"Status","message":"no"}'),
  },
  [PROTOBUF]: {
    list: list(messages, [
      [2, '7'],
      [3, 'more'],
      [4, 3],
    ]),
    frames: [
      ...messages.map((fields) => frame('ADDED', envelope('ConfigMap', fields))),
      frame(
        'BOOKMARK',
        envelope('ConfigMap', [
          [
            1,
            [
              [6, '9'],
              [
                12,
                [
                  [1, 'k8s.io/initial-events-end'],
                  [2, 'true'],
                ],
              ],
            ],
          ],
        ]),
      ),
      frame(
        'ERROR',
        envelope('Status', [
          [4, 'Expired'],
          [6, 410],
        ]),
      ),
    ],
    status: envelope('Status', [
      [1, []],
      [3, 'no'],
    ]),
  },
};
const codec = () => createCodec(ConfigMap, {});

describe.each(Object.entries(BODIES))('%s', (type, bodies) => {
  const watch = Buffer.concat(bodies.frames);

  test('where the chunks are cut changes nothing', () => {
    const check = (sizes: number[]) => {
      expect(read(codec().list(type), bodies.list, sizes)).toStrictEqual({ items: objects, result: meta });
      expect(read(codec().watch(type), watch, sizes).items).toStrictEqual(events);
    };
    const sizes = fc.array(fc.integer({ min: 1, max: 150 }), { minLength: 1 });
    fc.assert(fc.property(sizes, check), { seed: 6, numRuns: 100, examples: [[[1]], [[2]], [[3]], [[1e6]]] });
  });

  test('a list that stops short is an error', () => {
    // What follows the items in protobuf's envelope is two empty fields.
    const needed = bodies.list.length - (type === PROTOBUF ? 4 : 0);
    for (let length = 0; length < needed; length++) {
      expect(() => read(codec().list(type), bodies.list.subarray(0, length)), `${length}`).toThrow(DecodeError);
    }
  });

  test('a watch that stops within an event is an error, after the whole events before it', () => {
    const [first, second] = bodies.frames;
    for (let length = 1; length < second.length; length++) {
      const decoder = codec().watch(type);
      expect(decoder.push(Buffer.concat([first, second.subarray(0, length)]))).toStrictEqual([events[0]]);
      expect(() => decoder.end()).toThrow('in the middle of an event');
    }
  });

  test('a Status is read as one, and never as an empty list', () => {
    expect(codec().status(bodies.status, type)?.message).toBe('no');
    expect(codec().status(bodies.list, type)).toBeUndefined();
    expect(codec().status(Buffer.from('<html>'), type)).toBeUndefined();
    expect(() => read(codec().list(type), bodies.status)).toThrow('not a list');
  });

  test('damaged bytes give objects or our own error', () => {
    let refused = 0;
    const edits = fc.array(fc.tuple(fc.nat(), fc.nat(255)), { minLength: 1, maxLength: 3 });
    const check = (verb: 'list' | 'watch', changes: [number, number][], size: number) => {
      const body = Buffer.from(verb === 'list' ? bodies.list : watch);
      for (const [at, byte] of changes) body[at % body.length] = byte;
      try {
        read<unknown, unknown>(codec()[verb](type), body, [size]);
      } catch (error) {
        if (!(error instanceof DecodeError || error instanceof LimitError)) throw error;
        refused++;
      }
    };
    fc.assert(fc.property(fc.constantFrom('list', 'watch'), edits, fc.integer({ min: 1, max: 999 }), check), {
      seed: 6,
      numRuns: 2000,
    });
    expect(refused).toBeGreaterThan(500);
  });
});

describe('limits', () => {
  test('a protobuf event or item past the limit is refused on its length alone', () => {
    const length = Buffer.alloc(4);
    length.writeUInt32BE(MAX_EVENT_BYTES + 1);
    expect(() => codec().watch(PROTOBUF).push(length)).toThrow(LimitError);
    const start = list([Buffer.alloc(MAX_EVENT_BYTES + 1)]).subarray(0, 64);
    expect(() => codec().list(PROTOBUF).push(start)).toThrow(LimitError);
  });

  test.each([
    ['watch', '{"object":"'],
    ['list', '{"items":[{"data":"'],
  ] as const)('an endless JSON %s item is refused at the limit', (verb, opening) => {
    const decoder = codec()[verb](JSON_TYPE);
    const megabyte = Buffer.alloc(2 ** 20, 'x');
    decoder.push(Buffer.from(opening));
    for (let count = 1; count < MAX_EVENT_BYTES / megabyte.length; count++) decoder.push(megabyte);
    expect(() => decoder.push(megabyte)).toThrow(LimitError);
  });

  test('a list may be longer than the limit for one item', () => {
    const text = 'x'.repeat(2 ** 20);
    const body = list(
      Array(33).fill([
        [1, [[1, 'big']]],
        [
          2,
          [
            [1, 'text'],
            [2, text],
          ],
        ],
      ]),
    );
    const { items } = read(codec().list(PROTOBUF), body, [65_536]);
    expect(items.filter(({ data }: ConfigMap) => data?.text === text)).toHaveLength(33);
  });

  test('JSON nested as deep as a server stores it is read and frozen', () => {
    const line = `{"type":"ADDED","object":{"metadata":{"name":"deep"},"data":${'['.repeat(9990)}${']'.repeat(9990)}}}\n`;
    const [first, second] = read(codec().watch(JSON_TYPE), Buffer.from(line + line)).items;
    let depth = 0;
    for (let value = first.object.data; value && Object.isFrozen(value); value = value[0]) depth++;
    expect(depth).toBe(9990);
    expect(second.object === first.object).toBe(true);
  });
});

test.each([
  '{"items":[],"metadata":{"resourceVersion":"7"}}',
  '{"metadata":{"resourceVersion":"7"},"items":null}',
  '{\r\n  "apiVersion": "items",\n  "others": [{}],\n  "items": [\n  ],\n  "metadata": {"resourceVersion": "7"}\n}\n',
])('an empty JSON list: %j', (text) => {
  expect(read(codec().list(JSON_TYPE), Buffer.from(text), [3])).toEqual({
    items: [],
    result: { resourceVersion: '7' },
  });
});

test('an error about bad JSON does not quote it', () => {
  expect(() => read(codec().watch(JSON_TYPE), Buffer.from('{"password": hunter}\n'))).toThrow(
    /^(?!.*hunter).*not valid JSON/,
  );
});

test.each(['', 'spec..name', 'spec.containers[0]', 'kind', 'metadata.labels.app', 7])('select refuses %j', (path) => {
  expect(() => createCodec(ConfigMap, { select: [path as string] })).toThrow(UsageError);
});
