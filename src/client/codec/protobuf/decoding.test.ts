import { execFileSync } from 'node:child_process';
import fc from 'fast-check';
import { ConfigMap, DecodeError, Lease, Node, Pod, type Resource, Service } from 'kinform';
import { describe, expect, test } from 'vitest';
import { type Entry, envelope, frame, list, message, PROTOBUF, read, type Value } from '../../../../test/codec/wire.ts';
import { type Shape, UnknownFieldError } from '../codec.ts';
import { createCodec } from '../create.ts';

const META: Entry = [1, [[1, 'one']]];
const seeded = { seed: 6, numRuns: 300 };

function decodeAll(kind: Resource, items: Value[], shape: Shape = {}) {
  return read(createCodec(kind, shape).list(PROTOBUF), list(items)).items;
}
const decode = (kind: Resource, fields: Entry[], shape?: Shape) => decodeAll(kind, [[META, ...fields]], shape)[0];

describe('values', () => {
  test('a 64-bit integer is what JSON.parse makes of its digits', () => {
    const edges = [0n, 127n, 128n, 2n ** 31n, 2n ** 32n, -1n, 2n ** 53n + 1n, 2n ** 63n - 1n, -(2n ** 63n)];
    const check = (value: bigint) => {
      expect(decode(Pod, [[2, [[4, value]]]]).spec.terminationGracePeriodSeconds).toBe(JSON.parse(`${value}`));
    };
    fc.assert(fc.property(fc.bigInt(-(2n ** 63n), 2n ** 63n - 1n), check), {
      ...seeded,
      examples: edges.map((edge) => [edge]),
    });
  });

  test('a time is written as Go writes it', () => {
    const seconds = fc.integer({ min: -62_135_596_800, max: 253_402_300_799 });
    const check = (second: number, micros: number) => {
      const time: Entry[] = [
        [1, second],
        [2, micros * 1000],
      ];
      const [lease] = decodeAll(Lease, [
        [
          [1, [[8, time]]],
          [2, [[4, time]]],
        ],
      ]);
      const whole = new Date(second * 1000).toISOString().slice(0, 19);
      expect(lease.metadata.creationTimestamp).toBe(`${whole}Z`);
      expect(lease.spec.renewTime).toBe(`${whole}.${`${micros}`.padStart(6, '0')}Z`);
    };
    fc.assert(fc.property(seconds, fc.nat(999_999), check), seeded);
  });

  test('text is never taken for a string whose characters equal its bytes', () => {
    const values = ['Ã©', 'é', 'Ã©', 'é'.repeat(100), 'Ã©'.repeat(100)];
    const maps = decodeAll(
      ConfigMap,
      values.map((value): Entry[] => [
        META,
        [
          2,
          [
            [1, 'k'],
            [2, value],
          ],
        ],
      ]),
    );
    expect(maps.map(({ data }) => data.k)).toEqual(values);
  });

  test('a zero is left out, unless its field is a pointer or is required', () => {
    const pod = decode(Pod, [
      [
        2,
        [
          [4, 0],
          [10, ''],
          [11, false],
          [21, false],
        ],
      ],
      [
        3,
        [
          [
            2,
            [
              [1, ''],
              [3, []],
            ],
          ],
        ],
      ],
    ]);
    expect(pod.spec).toStrictEqual({
      terminationGracePeriodSeconds: 0,
      automountServiceAccountToken: false,
      containers: null,
    });
    expect(pod.status).toStrictEqual({ conditions: [{ type: '', lastProbeTime: null }] });
  });
});

describe('what the table does not account for', () => {
  test.each<[string, Entry[]]>([
    ['a string', [[2, [[999, 'new']]]]],
    ['a false', [[2, [[999, false]]]]],
    ['an empty message', [[2, [[999, []]]]]],
    ['a field deep in an inlined message', [[2, [[1, [[2, [[999, 'new']]]]]]]]],
    [
      'a field of a time',
      [
        [
          3,
          [
            [
              7,
              [
                [1, 5],
                [3, 1],
              ],
            ],
          ],
        ],
      ],
    ],
    ['a five-digit year', [[3, [[7, [[1, 2 ** 40]]]]]]],
    [
      'a field sent twice',
      [
        [
          2,
          [
            [10, 'a'],
            [10, 'b'],
          ],
        ],
      ],
    ],
  ])('%s asks for JSON', (_, fields) => {
    expect(() => decode(Pod, fields)).toThrow(UnknownFieldError);
  });

  test('the error names the field and quotes no data', () => {
    expect(() => decode(Pod, [[2, [[999, 'hunter2']]]])).toThrow(/^[^2]*number 999 of core\.PodSpec$/);
  });

  test('it does not matter outside the selection, and does inside', () => {
    const fields: Entry[] = [
      [
        2,
        [
          [10, 'node'],
          [999, 'new'],
        ],
      ],
      [3, [[999, 'new']]],
    ];
    expect(decode(Pod, fields, { select: ['spec.nodeName'] })).toStrictEqual({
      metadata: { name: 'one' },
      spec: { nodeName: 'node' },
    });
    expect(() => decode(Pod, fields, { select: ['status'] })).toThrow(UnknownFieldError);
  });

  test('it does not matter in list metadata, bookmarks or errors', () => {
    const codec = createCodec(Pod, {});
    expect(
      read(
        codec.list(PROTOBUF),
        list(
          [],
          [
            [2, '7'],
            [99, 'new'],
          ],
        ),
      ).result,
    ).toEqual({ resourceVersion: '7' });
    const bookmark = frame(
      'BOOKMARK',
      envelope('Pod', [
        [
          1,
          [
            [6, '8'],
            [99, 'new'],
          ],
        ],
        [2, [[999, '']]],
      ]),
    );
    const failure = frame(
      'ERROR',
      envelope('Status', [
        [6, 410],
        [99, 'new'],
      ]),
    );
    expect(read(codec.watch(PROTOBUF), Buffer.concat([bookmark, failure])).items).toEqual([
      { type: 'BOOKMARK', resourceVersion: '8', initialEventsEnd: false },
      { type: 'ERROR', status: { code: 410 } },
    ]);
  });

  test.each([['spec.newerField'], ['spec.nodeSelector.disk']])('selecting %s uses JSON from the start', (path) => {
    expect(createCodec(Pod, { select: [path] }).encoding).toBe('json');
  });
});

test.each<[string, Resource, Value]>([
  ['a wrong wire type', Node, [META, [2, 5]]],
  ['a length past its message', Node, Buffer.from([0x0a, 0x03, 0x0a, 0x05, 0x61, 0, 0, 0, 0])],
  ['an endless integer', Service, [[1, Buffer.from([0x38, ...Array(11).fill(0xff)])]]],
  ['a negative length', Node, Buffer.from([0x0a, ...Array(9).fill(0xff), 0x01])],
  ['field number zero', Node, Buffer.concat([message([META]), Buffer.from([0, 0])])],
  ['no metadata', Node, [[2, []]]],
])('%s is an error that does not ask for JSON', (_, kind, item) => {
  const decoding = () => decodeAll(kind, [item]);
  expect(decoding).toThrow(DecodeError);
  expect(decoding).not.toThrow(UnknownFieldError);
});

test('fields that only older releases send are read, and do not show otherwise', () => {
  const of135: Entry = [
    42,
    [
      [1, 'training'],
      [2, 'workers'],
      [3, ''],
    ],
  ];
  const of130: Entry = [
    39,
    [
      [1, 'gpu'],
      [2, [[2, 'template']]],
    ],
  ];
  expect(decode(Pod, [[2, [of130, of135]]]).spec).toEqual({
    containers: null,
    resourceClaims: [{ name: 'gpu', source: { resourceClaimTemplateName: 'template' } }],
    workloadRef: { name: 'training', podGroup: 'workers' },
  });
  expect(decode(Pod, [[2, [[39, [[1, 'gpu']]]]]]).spec).toEqual({
    containers: null,
    resourceClaims: [{ name: 'gpu' }],
  });
});

test('objects are built where code generation is forbidden', () => {
  const script = `
    const { Layouts } = await import(${JSON.stringify(new URL('layout.ts', import.meta.url).href)});
    const object = new Layouts().build([{ name: 'b', rank: 1 }, { name: 'a', rank: 0 }], [1, 2], 0, 2);
    console.log(JSON.stringify(object), Object.isFrozen(object));`;
  const flags = ['--disallow-code-generation-from-strings', '--import', 'tsx', '--input-type=module'];
  expect(execFileSync(process.execPath, [...flags, '-e', script], { encoding: 'utf8' })).toBe('{"a":2,"b":1} true\n');
});
