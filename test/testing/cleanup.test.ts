import { existsSync } from 'node:fs';
import { expect, test } from 'vitest';
import { spawnTs } from '../support/process.ts';
import { childrenOf, survivors } from './traces.ts';

test.each([
  ['exit', { code: 7 }],
  ['throw', { code: 1 }],
  ['SIGINT', { signal: 'SIGINT' }],
  ['SIGKILL', { signal: 'SIGKILL' }],
])('a host that ends by %s ends as it would have, and leaves nothing', async (way, outcome) => {
  const host = spawnTs('test/testing/workspace-host.ts');
  const [, dir] = await host.waitFor(/^(\/.+)\n/);
  const children = childrenOf(host.child.pid);
  expect(children.map(({ args }) => args)).toContain('sleep 600');
  expect(existsSync(dir)).toBe(true);
  if (way.startsWith('SIG')) host.child.kill(way as NodeJS.Signals);
  else host.child.stdin.write(way);
  expect(await host.exited).toMatchObject(outcome);
  await expect.poll(() => survivors(children)).toEqual([]);
  expect(existsSync(dir)).toBe(false);
});
