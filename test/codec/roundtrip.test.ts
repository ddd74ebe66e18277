// Kubernetes' own serialization test data, in which every field of every message is set.
import { readFileSync } from 'node:fs';
import fc from 'fast-check';
import { DecodeError, Deployment, Lease, Node, Pod, Secret, Service, VolumeAttachment } from 'kinform';
import { describe, expect, test } from 'vitest';
import type { Shape } from '../../src/client/codec/codec.ts';
import { createCodec } from '../../src/client/codec/create.ts';
import { sharedData } from '../support/plane.ts';
import { frame, isDeeplyFrozen, JSON_TYPE, PROTOBUF } from './wire.ts';

const directory = sharedData('roundtrip');

function pathsOf(value: unknown, path: string): string[] {
  if (Array.isArray(value)) return pathsOf(value[0], path);
  if (typeof value !== 'object' || value === null) return [path];
  return [path, ...Object.entries(value).flatMap(([key, item]) => pathsOf(item, `${path}.${key}`))];
}

describe.skipIf(!directory).each([Pod, Node, Secret, Service, Deployment, Lease, VolumeAttachment])('$kind', (kind) => {
  const file = (extension: string) => readFileSync(`${directory}/${kind.group || 'core'}.v1.${kind.kind}.${extension}`);
  const json = () => JSON.parse(file('json').toString());
  const objectOf = (shape: Shape, type: string) => {
    const event =
      type === PROTOBUF
        ? frame('ADDED', file('pb'))
        : Buffer.from(`${JSON.stringify({ type: 'ADDED', object: json() })}\n`);
    return (createCodec(kind, shape).watch(type).push(event)[0] as { object: object }).object;
  };

  test.each([PROTOBUF, JSON_TYPE])('%s gives the JSON file', (type) => {
    const expected = json();
    expect(objectOf({ managedFields: true }, type)).toStrictEqual(expected);
    delete expected.metadata.managedFields;
    expect(objectOf({}, type)).toStrictEqual(expected);
    expect(isDeeplyFrozen(objectOf({ managedFields: true }, type))).toBe(true);
  });

  test('any selection is the same in both encodings', () => {
    const paths = ['metadata', 'spec', 'status', 'data']
      .flatMap((top) => (json()[top] ? pathsOf(json()[top], top) : []))
      .filter((path) => !/Key$/.test(path) && createCodec(kind, { select: [path] }).encoding === 'protobuf');
    const check = (select: string[]) => {
      expect(objectOf({ select }, PROTOBUF)).toStrictEqual(objectOf({ select }, JSON_TYPE));
    };
    expect(paths.length).toBeGreaterThan(20);
    fc.assert(fc.property(fc.array(fc.constantFrom(...paths), { maxLength: 6 }), check), { seed: 6, numRuns: 30 });
  });

  test('damaged bytes give a DecodeError, or the same object whatever was read before', () => {
    const sound = file('pb');
    const primed = objectOf({ managedFields: true }, PROTOBUF) as never;
    const outcome = (event: Buffer, held: () => undefined) => {
      try {
        return JSON.stringify(createCodec(kind, { managedFields: true }, undefined, held).watch(PROTOBUF).push(event));
      } catch (error) {
        if (error instanceof DecodeError) return error.message;
        throw error;
      }
    };
    const check = (changes: [number, number][]) => {
      const damaged = Buffer.from(sound);
      for (const [at, byte] of changes) damaged[at] = byte;
      const event = frame('ADDED', damaged);
      expect(outcome(event, () => primed)).toBe(outcome(event, () => undefined));
    };
    const changes = fc.array(fc.tuple(fc.noBias(fc.nat(sound.length - 1)), fc.nat(255)), {
      minLength: 1,
      maxLength: 2,
    });
    fc.assert(fc.property(changes, check), { seed: 6, numRuns: 200 });
  });
});
