import { mkdirSync, mkdtempSync, readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { gunzipSync, gzipSync } from 'node:zlib';
import { beforeEach, expect, test } from 'vitest';
import { writeFiles } from '../../src/cli/init/folder.ts';
import { projectNames } from '../../src/cli/init/names.ts';
import { readTemplate, render } from '../../src/cli/init/template.ts';
import { kinformCli, ROOT, Spawned } from '../support/process.ts';

// scripts/checks/tutorial.ts installs a project and runs its scripts.
let cwd: string;

beforeEach(() => {
  cwd = mkdtempSync(join(ROOT, 'temp/init-'));
  return () => rmSync(cwd, { recursive: true });
});

const GIT = ['--kinform', 'git+https://git.example/kinform.git'];
const init = (...args: string[]) =>
  kinformCli(['init', '--group', 'shop.example', '--kind', 'DNSRecord', ...args], { cwd }).exited;
const read = (...path: string[]) => readFileSync(join(cwd, ...path));
const manifestOf = (dir: string) => JSON.parse(read(dir, 'package.json').toString());

test('writes a project under an odd name, with a copy of the tarball', async () => {
  const bytes = gzipSync('a package');
  writeFileSync(join(cwd, 'kinform-1 (2).tgz'), bytes);
  const dir = `-new/it's $(here)`;
  const { code, stdout } = await init('--kinform', 'kinform-1 (2).tgz', '--', dir);
  expect([code, stdout.split('\n')[0]]).toEqual([0, `cd './-new/it'\\''s $(here)'`]);
  expect(readdirSync(join(cwd, dir)).sort().join(' ')).toBe(
    '.dockerignore .gitignore .npmrc Dockerfile README.md package.json src tsconfig.json vendor',
  );
  expect(manifestOf(dir)).toMatchObject({
    name: 'dnsrecord-operator',
    dependencies: { kinform: 'file:vendor/kinform.tgz' },
  });
  expect(read(dir, 'vendor/kinform.tgz')).toEqual(bytes);
  expect(read(dir, 'src/schema.ts').toString()).toMatch(/'shop.example'.*'DNSRecord'.*'dnsrecords'/s);
  expect(read(dir, 'src/controller.ts').toString()).toContain('async (dnsRecord, ctx)');
});

test('fills an empty folder, and neither writes nor prints credentials', async () => {
  const outcome = await init('.', '--kinform', 'git+https://me:SECRET@git.example/kinform.git#$&');
  expect(outcome).toMatchObject({ code: 0, stderr: expect.stringContaining('credentials') });
  expect(outcome.stdout + outcome.stderr).not.toContain('SECRET');
  expect(manifestOf('.').dependencies.kinform).toBe('git+https://git.example/kinform.git#$&');
});

test('packs a checkout', async () => {
  mkdirSync(join(cwd, 'checkout'));
  writeFileSync(join(cwd, 'checkout/package.json'), '{"name":"kinform","version":"9.0.0"}');
  expect(await init('shop', '--kinform', 'checkout')).toMatchObject({ code: 0 });
  expect(manifestOf('shop').dependencies.kinform).toBe('file:vendor/kinform-9.0.0.tgz');
  expect(gunzipSync(read('shop/vendor/kinform-9.0.0.tgz')).toString()).toContain('"version":"9.0.0"');
});

test.each([
  [['used', ...GIT], 'is not empty: it has .notes'],
  [['used/.notes', ...GIT], 'is a file'],
  [['', ...GIT], 'name a new or empty folder'],
  [['new', '--kind', 'app', ...GIT], '--kind must be'],
  [['new'], 'cannot tell where this copy of kinform came from; give --kinform'],
  [['new', '--kinform', 'kinform'], 'does not exist'],
  [['new', '--kinform', 'SECRET@git.example/kinform'], "error: kinform's source does not exist"],
  [['new', '--kinform', 'used'], 'is not a checkout of kinform'],
  [['new', '--kinform', 'used/.notes'], 'is not a tarball'],
])('refuses %j, and writes nothing', async (args, message) => {
  mkdirSync(join(cwd, 'used'));
  writeFileSync(join(cwd, 'used/.notes'), 'mine');
  expect(await init(...args)).toMatchObject({ code: 2, stdout: '', stderr: expect.stringContaining(message) });
  expect(readdirSync(cwd, { recursive: true })).toEqual(['used', 'used/.notes']);
});

test('a write that fails takes back the others, and spares a file that has appeared meanwhile', async () => {
  writeFileSync(join(cwd, 'theirs'), 'theirs');
  const files = new Map(['ours', 'src/deep/ours', 'theirs'].map((name) => [name, 'ours']));
  await expect(writeFiles(cwd, files)).rejects.toThrow('cannot write the project');
  expect([readdirSync(cwd), read('theirs').toString()]).toEqual([['theirs'], 'theirs']);
});

test('the project compiles whatever its kind is called', async () => {
  const template = await readTemplate(join(ROOT, 'templates/operator'));
  const kinds = 'App Deployment Manager Function Package Await Error Promise Object Image Metadata Resource NAME Z T';
  for (const kind of kinds.split(' ')) {
    const files = render(template, projectNames('app', { group: 'app.apps.example.com', kind }), 'unused');
    expect(files.get('src/schema.ts')).toMatch(new RegExp(`group: 'app.apps.example.com'.*kind: '${kind}'`, 's'));
    await writeFiles(join(cwd, kind), files);
  }
  const config = { extends: join(ROOT, 'tsconfig.json'), include: ['*/src'], exclude: [] };
  writeFileSync(join(cwd, 'tsconfig.json'), JSON.stringify(config));
  expect(await new Spawned('npx', ['tsc', '-p', cwd]).exited).toMatchObject({ code: 0, stdout: '' });
});
