// Installs the package as users do, from a tarball and from a git URL, into empty projects, and uses it there.
import assert from 'node:assert/strict';
import { type ChildProcess, spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdir, mkdtemp, rm, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join, resolve } from 'node:path';
import { createInterface } from 'node:readline';
import { pathToFileURL } from 'node:url';
import { startControlPlane } from 'kinform/testing';
import { checkBundles } from './package/bundles.ts';
import { run } from './package/run.ts';

const CONSUMER = `
import assert from 'node:assert/strict';
import { type Informer, InformerFactory, type Kube, Pod } from 'kinform';
import { Aggregator } from 'kinform/protect';
import { startControlPlane } from 'kinform/testing';

export function nodesOf(kube: Kube): (string | undefined)[] {
  const pods = new InformerFactory(kube).informer(Pod, { select: ['spec.nodeName'] });
  // @ts-expect-error: a field that was not selected is not in the type
  pods.list().map((pod) => pod.status);
  return pods.list().map((pod) => pod.spec?.nodeName);
}
export type Pods = Informer<Pod>;
for (const value of [InformerFactory, Aggregator, startControlPlane]) assert.equal(typeof value, 'function');
`;

/** Fails the import of any package that only the command, the protector or the test kit needs. */
const LIGHT_IMPORT = `
import { register } from 'node:module';
register('data:text/javascript,' + encodeURIComponent(\`
  export async function load(url, context, next) {
    if (/dist.(cli|protect|testing)[/]|node_modules.(commander|pino|prom-client|@peculiar|tar|json-schema)/.test(url))
      throw new Error('importing kinform loads ' + url);
    return next(url, context);
  }\`));
await import('kinform');
`;

const checkout = resolve();
const scratch = await mkdtemp(join(tmpdir(), 'kinform-package-'));
const children: ChildProcess[] = [];

/** Starts the installed bin, and resolves with its first line on stdout. */
async function firstLine(project: string, ...args: string[]): Promise<string> {
  const child = spawn(join(project, 'node_modules/.bin/kinform'), args, { stdio: ['ignore', 'pipe', 'inherit'] });
  children.push(child);
  for await (const line of createInterface({ input: child.stdout, signal: AbortSignal.timeout(120_000) })) return line;
  throw new Error(`kinform ${args[0]} printed nothing`);
}

async function use(name: string, source: string): Promise<string> {
  const project = join(scratch, name);
  await mkdir(project);
  await writeFile(join(project, 'package.json'), '{"private":true,"type":"module"}');
  await writeFile(join(project, 'main.ts'), CONSUMER);
  await writeFile(join(project, 'light.js'), LIGHT_IMPORT);
  await run(project, 'npm', 'install', '--prefer-offline', '--no-audit', '--no-fund', source, '@types/node@20');
  const tsc = join(checkout, 'node_modules/.bin/tsc');
  await run(project, tsc, '--strict', '--module', 'nodenext', '--target', 'es2022', '--types', 'node', 'main.ts');
  await run(project, process.execPath, 'main.js');
  await run(project, process.execPath, 'light.js');
  const kubeconfig = await firstLine(project, 'sandbox');
  const event = JSON.parse(await firstLine(project, 'watch', 'ns', '-o', 'json', '--kubeconfig', kubeconfig));
  assert.deepEqual([event.type, event.object.kind], ['ADDED', 'Namespace']);
  console.log(`installed from ${name}: the entry points, their types, sandbox and watch work`);
  return project;
}

async function fromTarball(): Promise<void> {
  const packed = await run(checkout, 'npm', 'pack', '--silent', '--pack-destination', scratch);
  const tarball = join(scratch, packed.trim());
  await run(checkout, 'npx', 'publint', '--strict', tarball);
  await run(checkout, 'npx', 'attw', '--profile', 'esm-only', tarball);
  console.log('publint and are-the-types-wrong are clean');
  const project = await use('tarball', tarball);
  await using plane = await startControlPlane();
  await checkBundles(project, plane);
}

try {
  const results = await Promise.allSettled([fromTarball(), use('git', `git+${pathToFileURL(checkout)}`)]);
  for (const result of results) if (result.status === 'rejected') throw result.reason;
} finally {
  for (const child of children.reverse()) if (child.kill('SIGINT')) await once(child, 'exit');
  await rm(scratch, { recursive: true, force: true });
}
