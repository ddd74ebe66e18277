import { createHash } from 'node:crypto';
import { gzipSync } from 'node:zlib';
import { expect, test } from 'vitest';
import { gunzipped } from './gzip.ts';

async function* pieces(bytes, size) {
  for (let at = 0; at < bytes.length; at += size) yield bytes.subarray(at, at + size);
}

test('pieces that wait are inflated together', async () => {
  const content = createHash('shake256', { outputLength: 500_000 }).digest();
  const chunks = [];
  for await (const chunk of gunzipped(pieces(gzipSync(content), 1000), new AbortController().signal))
    chunks.push(chunk);
  expect(Buffer.concat(chunks).equals(content)).toBe(true);
  expect(chunks.length).toBeLessThan(10);
});

test('a signal ends it with its reason, though the whole body has arrived', async () => {
  const controller = new AbortController();
  const chunks = gunzipped(pieces(gzipSync(Buffer.alloc(8 * 2 ** 20)), Infinity), controller.signal);
  await chunks.next();
  controller.abort('enough');
  await expect(chunks.next()).rejects.toBe('enough');
});

test('a reader that stops early lets go of the body', async () => {
  let open = true;
  const member = gzipSync(createHash('shake256', { outputLength: 100_000 }).digest());
  async function* endless() {
    try {
      for (;;) yield member;
    } finally {
      open = false;
    }
  }
  const chunks = gunzipped(endless(), new AbortController().signal);
  await chunks.next();
  await chunks.return(undefined);
  await expect.poll(() => open).toBe(false);
});
