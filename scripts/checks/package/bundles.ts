import assert from 'node:assert/strict';
import { once } from 'node:events';
import { copyFile, mkdir, readFile, writeFile } from 'node:fs/promises';
import { type AddressInfo, connect } from 'node:net';
import { join } from 'node:path';
import { pipeline } from 'node:stream';
import type { ControlPlane } from 'kinform/testing';
import { parse, stringify } from 'yaml';
import { socksServer } from '../../socks-server.ts';
import { program, run, tool } from './run.ts';

const BUNDLES = {
  'plain.mjs': ['--format=esm'],
  'minified.mjs': ['--format=esm', '--minify'],
  'plain.cjs': ['--format=cjs'],
};

/** Bundles an operator in `project`, and runs it through a SOCKS proxy from a folder that has no node_modules. */
export async function checkBundles(project: string, plane: ControlPlane): Promise<void> {
  const bare = `${project}-bundles`;
  await mkdir(bare);
  await copyFile(program('operator.ts'), join(project, 'operator.ts'));
  let tunnels = 0;
  const proxy = socksServer(undefined, (client) => {
    tunnels++;
    pipeline(client, connect(Number(new URL(plane.url).port), '127.0.0.1'), client, () => {});
  });
  await once(proxy.listen(0, '127.0.0.1').unref(), 'listening');
  const config = parse(await readFile(plane.kubeconfig, 'utf8'));
  config.clusters[0].cluster['proxy-url'] = `socks5://127.0.0.1:${(proxy.address() as AddressInfo).port}`;
  await writeFile(join(bare, 'kubeconfig'), stringify(config));

  for (const [file, flags] of Object.entries(BUNDLES)) {
    const output = `--outfile=${join(bare, file)}`;
    await run(project, tool('esbuild'), 'operator.ts', '--bundle', '--platform=node', ...flags, output);
    tunnels = 0;
    assert.equal(await run(bare, process.execPath, file, 'kubeconfig', JSON.stringify(plane.address)), 'done\n');
    assert.ok(tunnels > 0, `${file} did not use the proxy`);
  }
  console.log('an operator that esbuild bundles runs with no node_modules, as ESM, minified and as CommonJS');
}
