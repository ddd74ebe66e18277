import assert from 'node:assert/strict';
import { copyFile, mkdir, readFile, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { create } from 'tar';
import { program, run } from './run.ts';

/** The tests run on the source, so this runs the bundles in dist/vendor/ that the other checks do not reach. */
export async function checkVendored(project: string): Promise<void> {
  const programs = join(project, 'controller-tools/envtest');
  await mkdir(programs, { recursive: true });
  for (const name of ['etcd', 'kube-apiserver']) {
    await writeFile(join(programs, name), '#!/bin/sh\necho v1.34.0\n', { mode: 0o755 });
  }
  await create({ gzip: true, cwd: project, file: join(project, 'envtest.tar.gz') }, ['controller-tools']);
  for (const name of ['download.mjs', 'command-output.mjs']) await copyFile(program(name), join(project, name));
  await run(project, process.execPath, 'download.mjs', 'envtest.tar.gz');
  assert.match(await run(project, process.execPath, 'command-output.mjs'), /^\{"level":"info".*"msg":"width 4"/);
  const licences = await readFile(join(project, 'node_modules/kinform/dist/vendor/LICENSES.txt'), 'utf8');
  assert.match(licences, /^minipass \S+ \(.+\)\n\n\S/m, 'the licences must cover indirect dependencies');
  console.log("the test kit's download, the protector's log and the live table work on the bundled packages");
}
