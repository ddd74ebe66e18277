import { Readable } from 'node:stream';
import { buffer } from 'node:stream/consumers';
import { setImmediate } from 'node:timers/promises';
import { expect, test } from 'vitest';
import { inBursts } from './bursts.ts';

const FRAME = Buffer.alloc(4096, 'x');
const never = new AbortController().signal;
const source = () => new Readable({ read() {} });

test('the frames of one poll are read in one turn of the event loop', async () => {
  const stream = source();
  const read = buffer(inBursts(stream, never));
  let done = false;
  void read.then(() => {
    done = true;
  });
  for (let count = 0; count < 200; count++) stream.push(FRAME);
  stream.push(null);
  for (let turn = 0; turn < 3; turn++) await setImmediate();
  expect(done).toBe(true);
  expect(await read).toHaveLength(200 * FRAME.length);
});

test('what came before an error is read before it', async () => {
  const stream = source();
  const chunks = inBursts(stream, never);
  const first = chunks.next();
  await setImmediate();
  stream.push(FRAME);
  stream.push('last');
  stream.destroy(new Error('cut'));
  expect((await first).value).toEqual(FRAME);
  expect(String((await chunks.next()).value)).toBe('last');
  await expect(chunks.next()).rejects.toThrow('cut');
});

test('a reader that falls behind holds the stream up, and its abort drops what waits', async () => {
  let sent = 0;
  const stream = new Readable({
    read() {
      this.push(++sent < 10_000 ? FRAME : null);
    },
  });
  const controller = new AbortController();
  const chunks = inBursts(stream, controller.signal);
  await chunks.next();
  for (let turn = 0; turn < 20; turn++) await setImmediate();
  expect(sent).toBeLessThan(600);
  controller.abort(new Error('enough'));
  await expect(chunks.next()).rejects.toThrow('enough');
});
