import { expect, test } from 'vitest';
import { formatEntry } from './stderr-logger.ts';

test("a user's text cannot forge a line or steer a terminal", () => {
  const fields = { controller: 'app', key: 'a/b', note: 'x\ny \x1b[2J', count: 2, absent: undefined };
  expect(formatEntry(0, 'info', fields, 'one\nERROR two\x9b')).toBe(
    '1970-01-01T00:00:00.000Z INFO one\\nERROR two\\u009b: app a/b note="x\\ny \\u001b[2J" count=2\n',
  );
});

test('an error gives its stack and its causes, and none of its other properties', () => {
  const err = Object.assign(new Error('outer', { cause: new TypeError('inner') }), { headers: { token: 'hunter2' } });
  const text = formatEntry(0, 'error', { err, other: err }, 'failed');
  expect(text).toMatch(
    /ERROR failed: Error: outer .*\n +at .*stderr-logger\.test\.ts.*caused by TypeError: inner\n +at /s,
  );
  expect(text).not.toContain('hunter2');
});
