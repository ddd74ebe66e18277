import assert from 'node:assert/strict';
import { copyFile, readFile } from 'node:fs/promises';
import { join } from 'node:path';
import { program, run, tool } from './run.ts';

/** Compiles a program with `module: commonjs`, and runs it. `project` is CommonJS, and has TypeScript 5. */
export async function checkCommonJs(project: string): Promise<void> {
  await copyFile(program('types.ts'), join(project, 'main.ts'));
  const options = ['--strict', '--module', 'commonjs', '--target', 'es2022', '--types', 'node', '--esModuleInterop'];
  const compilers = [[join(project, 'node_modules/.bin/tsc'), '--moduleResolution', 'node10'], [tool('tsc')]] as const;
  for (const [tsc, ...flags] of compilers) {
    await run(project, tsc, ...options, ...flags, 'main.ts');
    assert.match(await readFile(join(project, 'main.js'), 'utf8'), /require\("kinform\/testing"\)/);
    await run(project, process.execPath, 'main.js');
  }
  console.log('with module: commonjs, TypeScript 5 and 7 find the types, and require() works');
}
