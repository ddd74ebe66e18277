import { execFileSync } from 'node:child_process';
import { mkdirSync, mkdtempSync, readFileSync, symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';

const ROOT = join(import.meta.dirname, '../..');

/**
 * Compiles all that tests run as processes into a new directory, in which `kinform` means this source.
 * They start some hundreds, and a TypeScript loader would triple the cost of each.
 */
export function compile(): string {
  mkdirSync(join(ROOT, 'temp'), { recursive: true });
  const dir = mkdtempSync(join(ROOT, 'temp/test-'));
  const manifest = readFileSync(join(ROOT, 'package.json'), 'utf8').replaceAll('./dist/', './src/');
  writeFileSync(join(dir, 'package.json'), manifest);
  symlinkSync(join(ROOT, 'templates'), join(dir, 'templates'));
  execFileSync('npx', ['tsc', '-p', 'test/support/tsconfig.json', '--outDir', dir], { cwd: ROOT, stdio: 'inherit' });
  return dir;
}
