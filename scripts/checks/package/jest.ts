import { copyFile, readFile, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { program, run } from './run.ts';

/** Runs a test under each Jest configuration that the installed docs give. `project` has Jest and ts-jest. */
export async function checkJest(project: string): Promise<void> {
  await copyFile(program('jest-operator.ts'), join(project, 'operator.test.ts'));
  const page = await readFile(join(project, 'node_modules/kinform/docs/packaging.md'), 'utf8');
  const configs = [...page.matchAll(/^```js\n(\/\/ jest\.config\.mjs.*?)^```/gms)].map(([, text = '']) => text);
  if (configs.length === 0) throw new Error('docs/packaging.md has no jest.config.mjs');
  for (const config of configs) {
    await writeFile(join(project, 'jest.config.mjs'), config);
    const flags = config.includes('useESM') ? ['--experimental-vm-modules'] : [];
    await run(project, process.execPath, ...flags, 'node_modules/jest/bin/jest.js', '--cacheDirectory=jest-cache');
  }
  console.log('Jest runs a controller with each configuration in the docs');
}
