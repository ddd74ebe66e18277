import { basename, join, resolve } from 'node:path';
import { UsageError } from '../../core/errors.ts';
import { interruptSignal } from '../interrupt.ts';
import { note, print, shellQuoted } from '../output.ts';
import type { InitFlags } from './command.ts';
import { checkEmpty, writeFiles } from './folder.ts';
import { projectNames } from './names.ts';
import { ownSource, parseSource, type Source } from './source.ts';
import { tarballAt } from './tarball.ts';
import { readTemplate, render } from './template.ts';

const PACKAGE_ROOT = resolve(import.meta.dirname, '../../..');

export async function init(given: string, flags: InitFlags): Promise<void> {
  if (given.trim() === '') throw new UsageError('name a new or empty folder, or "." for this one');
  const signal = interruptSignal();
  const dir = resolve(given);
  const names = projectNames(basename(dir), flags);
  await checkEmpty(dir);
  const template = await readTemplate(join(PACKAGE_ROOT, 'templates/operator'));
  const source = flags.kinform === undefined ? await ownSource(PACKAGE_ROOT) : parseSource(flags.kinform, '.');
  const { dependency, vendored } = await dependOn(source, signal);
  signal.throwIfAborted();
  await writeFiles(dir, new Map<string, string | Buffer>([...render(template, names, dependency), ...vendored]));

  note(`wrote ${names.project}, an operator for ${names.plural}.${names.group} that takes kinform from ${dependency}`);
  note('next:');
  if (dir !== resolve()) print(`cd ${shellQuoted(given.startsWith('-') ? `./${given}` : given)}`);
  print('npm install --loglevel warn');
  print('npm test');
}

/** A tarball is copied into the project, so that a teammate's clone and the image's build have it too. */
async function dependOn(
  source: Source,
  signal: AbortSignal,
): Promise<{ dependency: string; vendored: [string, Buffer][] }> {
  if ('url' in source) {
    if (source.hadCredentials) note("warning: the credentials in kinform's URL were left out; give them to git or npm");
    return { dependency: source.url, vendored: [] };
  }
  const { name, bytes } = await tarballAt(source.path, signal);
  return { dependency: `file:vendor/${name}`, vendored: [[`vendor/${name}`, bytes]] };
}
