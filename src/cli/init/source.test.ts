import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join, resolve } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { ownSource, parseSource } from './source.ts';

test.each([
  ['git+https://git.example/t/kinform.git#v1', 'git+https://git.example/t/kinform.git#v1', false],
  ['https://git.example/t/kinform.git', 'git+https://git.example/t/kinform.git', false],
  [' https://files.example/@t/kinform.tgz\n', 'https://files.example/@t/kinform.tgz', false],
  ['git@git.example:t/kinform.git', 'git+ssh://git@git.example:t/kinform.git', false],
  ['ssh://git@git.example:2222/t/kinform', 'git+ssh://git@git.example:2222/t/kinform', false],
  ['git+file:///home/a@b/kinform#abc', 'git+file:///home/a@b/kinform#abc', false],
  ['github:t/kinform#main', 'github:t/kinform#main', false],
  ['git+https://me:SECRET@git.example/kinform.git', 'git+https://git.example/kinform.git', true],
  ['https://SECRET@files.example/kinform.tgz', 'https://files.example/kinform.tgz', true],
  ['git+ssh://git:SECRET@git.example/kinform.git', 'git+ssh://git@git.example/kinform.git', true],
])('%j is the dependency %s', (text, url, hadCredentials) => {
  expect(parseSource(text, '/base')).toEqual({ url, hadCredentials });
});

test.each([
  ['kinform.tgz', '/base/kinform.tgz'],
  ['file:../a b#c%20/kinform.tgz', '/a b#c%20/kinform.tgz'],
  ['file:///a%20b/kinform.tgz', '/a b/kinform.tgz'],
])('%j is the path %s', (text, path) => {
  expect(parseSource(text, '/base')).toEqual({ path });
});

test.each([
  '',
  'npm:kinform@1',
  'https://files.example/kinform.tgz?token=SECRET',
  'https://me:SE/CRET@git.example/kinform.git',
  'https://SE/CRET@git.example/kinform.git',
  'https://me:1#SECRET@git.example/kinform.git',
  'htps://me:SECRET@git.example/kinform.git',
  'me:SECRET@git.example/kinform.git',
])('refuses %j, and does not repeat it', (text) => {
  expect(() => parseSource(text, '/base')).toThrow(/^(?!.*CRET).*--kinform/);
});

/** A project in which npm has installed kinform at `key`, with the record that npm 11 writes. */
function installed(key: string, record: object) {
  const project = mkdtempSync(join(tmpdir(), 'kinform-source-'));
  onTestFinished(() => rmSync(project, { recursive: true }));
  mkdirSync(join(project, key), { recursive: true });
  writeFileSync(join(project, 'node_modules/.package-lock.json'), JSON.stringify({ packages: { [key]: record } }));
  return { project, root: join(project, key) };
}

test('an installed copy comes from what npm recorded, and a checkout from itself', async () => {
  const packed = installed('node_modules/kinform', { resolved: 'file:../kinform-1.tgz' });
  expect(await ownSource(packed.root)).toEqual({ path: join(packed.project, '../kinform-1.tgz') });
  const cloned = installed('node_modules/a/node_modules/kinform', {
    resolved: 'git+https://x:y@git.example/k.git#abc',
  });
  expect(await ownSource(cloned.root)).toEqual({ url: 'git+https://git.example/k.git#abc', hadCredentials: true });
  await expect(ownSource(installed('node_modules/kinform', { version: '1.0.0' }).root)).rejects.toThrow('--kinform');
  expect(await ownSource(resolve())).toEqual({ path: resolve() });
});
