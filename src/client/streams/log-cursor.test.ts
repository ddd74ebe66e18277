import fc from 'fast-check';
import { expect, test } from 'vitest';
import { DecodeError, LimitError } from '../../core/errors.ts';
import { LineSplitter, LogCursor } from './log-cursor.ts';

// Times mostly repeat or rise, and sometimes step back a little, across the end of a second.
const steps = fc.constantFrom(0, 0, 0, 1, 400, 1000, 5000, -1, -100);
const texts = fc.constantFrom('a\n', 'a\n', 'é😀\n', '\n', '2030-01-01T00:00:00Z inner\n');

test('however responses are cut, the lines come once each and in order', () => {
  const entries = fc.array(fc.tuple(steps, texts), { maxLength: 30 });
  fc.assert(
    fc.property(entries, fc.array(fc.nat(900)), fc.integer({ min: 1, max: 80 }), (entries, cuts, chunkBytes) => {
      let ms = Date.UTC(2030, 0);
      const log = entries.map(([step, text]) => {
        ms += step;
        return { ms, stamped: `${new Date(ms).toISOString()} ${text}` };
      });
      const cursor = new LogCursor();
      const delivered = [];
      for (const cut of [...cuts, Infinity]) {
        const since = cursor.sinceTime ? Date.parse(cursor.sinceTime) : 0;
        const sent = log.filter(({ ms }) => ms >= since).map(({ stamped }) => stamped);
        const body = Buffer.from(sent.join('')).subarray(0, cut);
        const [splitter, replay] = [new LineSplitter(), cursor.replay()];
        for (let start = 0; start < body.length; start += chunkBytes) {
          for (const line of splitter.push(body.subarray(start, start + chunkBytes))) {
            if (replay.judge(line) === 'new') delivered.push(line.stamped);
          }
        }
      }
      expect(delivered).toEqual(log.map(({ stamped }) => stamped));
    }),
    { seed: 1, numRuns: 500 },
  );
});

test('a line without a timestamp, and one past the limit, are refused', () => {
  expect(() => [...new LineSplitter().push(Buffer.from('plain\n'))]).toThrow(DecodeError);
  expect(() => [...new LineSplitter().push(Buffer.alloc(16 * 1024 * 1024 + 1, 'x'))]).toThrow(LimitError);
});
