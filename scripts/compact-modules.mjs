// Each file takes whole blocks of a user's disk. This prints the compiled modules again without their comments, which
// the declarations keep, and removes those that nothing loads, since they held only types. Names and the layout of statements stay.
import { readdirSync, readFileSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { build } from 'esbuild';

const modules = readdirSync('dist', { recursive: true })
  .filter((name) => name.endsWith('.js'))
  .map((name) => join('dist', name));

await build({ entryPoints: modules, outdir: 'dist', allowOverwrite: true, charset: 'utf8', tsconfigRaw: {} });

// A module that is loaded has a place in this graph, even if nothing is taken from it.
const { exports, bin } = JSON.parse(readFileSync('package.json', 'utf8'));
const { metafile } = await build({
  entryPoints: Object.values({ ...exports, ...bin }).filter((path) => path.endsWith('.js')),
  outdir: 'temp',
  bundle: true,
  packages: 'external',
  platform: 'node',
  format: 'esm',
  write: false,
  metafile: true,
  tsconfigRaw: {},
});
const loaded = new Set(Object.keys(metafile.inputs).map((path) => join(path)));
for (const path of modules) if (!loaded.has(path)) rmSync(path);
