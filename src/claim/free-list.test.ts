import { describe, expect, test } from 'vitest';
import { FakeClock } from '../testing/fake-clock.ts';
import { FreeList } from './free-list.ts';
import { annotationKey, recordOf } from './record.ts';

const free = (version, uid = 'u') => ({ metadata: { name: 'a', uid, resourceVersion: String(version) } });
const annotated = (version, text) => ({
  metadata: { ...free(version).metadata, labels: { by: 'me' }, annotations: { 'claim.kinform.dev/by': text } },
});
const held = (version, record = {}) => annotated(version, JSON.stringify({ id: 'i', owner: 'me', ...record }));

function freeListOf(serverSelects = false) {
  const clock = new FakeClock();
  return { clock, freeList: new FreeList({ label: 'by', clock, usable: () => true, serverSelects, onFree() {} }) };
}

describe('FreeList', () => {
  test('a lagging cache does not undo a response', () => {
    const { freeList } = freeListOf();
    freeList.fromCache(free(1));
    freeList.fromResponse(free(1), held(3));
    freeList.fromCache(free(2));
    expect(freeList.available).toBe(0);
    freeList.fromCache(free(4));
    expect(freeList.available).toBe(1);
  });

  test('a late response undoes neither a later event nor a deletion', () => {
    const { freeList } = freeListOf();
    freeList.fromCache(held(5));
    freeList.fromResponse(held(1), free(2));
    expect(freeList.available).toBe(0);
    freeList.remove(held(6));
    freeList.fromResponse(held(5), free(7));
    expect(freeList.available).toBe(0);
  });

  test('after an etcd restore, a response or a read with a lower version is believed', () => {
    const { freeList } = freeListOf();
    freeList.fromCache(free(9));
    freeList.fromResponse(free(9), held(3));
    expect(freeList.available).toBe(0);
    freeList.beginRead()([free(2)]);
    expect(freeList.available).toBe(1);
  });

  test('a read does not undo what was learnt while it ran', () => {
    const { freeList } = freeListOf();
    const take = freeList.beginRead();
    freeList.fromCache(held(3));
    take([free(2)]);
    expect(freeList.available).toBe(0);
  });

  test('an object stays listed when an earlier one of the same name is deleted', () => {
    const { freeList } = freeListOf();
    freeList.beginRead()([free(5, 'new')]);
    freeList.remove(free(4, 'old'));
    expect(freeList.available).toBe(1);
  });

  test('with a field selector, only the cache or a list makes an object free', () => {
    const { freeList } = freeListOf(true);
    freeList.fromCache(held(1));
    freeList.fromResponse(held(1), free(2));
    expect(freeList.available).toBe(0);
    freeList.fromCache(free(2));
    expect(freeList.available).toBe(1);
  });

  test('a claim expires a whole ttl after its last renewal was first seen, whatever else changes', async () => {
    const { freeList, clock } = freeListOf();
    freeList.fromCache(held(1, { ttlMs: 1000 }));
    await clock.advance(900);
    freeList.fromCache(held(2, { ttlMs: 1000, renewals: 1 }));
    await clock.advance(900);
    freeList.fromCache(held(3, { ttlMs: 1000, renewals: 1 }));
    await clock.advance(99);
    expect(freeList.available).toBe(0);
    await clock.advance(1);
    expect(freeList.available).toBe(1);
    expect(freeList.claimable(held(4, { ttlMs: 1000, renewals: 2 }))).toBe(false);
  });
});

describe('the stored record', () => {
  test.each(['', '{', 'null', '[]', '{"id":1,"owner":"me"}', '{"id":"i","owner":"other"}'])(
    '%j is not a record',
    (text) => {
      expect(recordOf(annotated(1, text), 'by')).toBeUndefined();
    },
  );

  test.each([0, -1, '5', null])('a ttl of %j never expires', (ttlMs) => {
    expect(recordOf(held(1, { ttlMs }), 'by')).toEqual({ id: 'i', owner: 'me' });
  });

  test('each label has its own annotation', () => {
    expect(annotationKey('by')).toBe('claim.kinform.dev/by');
    expect(annotationKey('example.com/by')).toBe('example.com.claim.kinform.dev/by');
  });
});
