import { execSync } from 'node:child_process';
import { chmodSync, readdirSync, readFileSync, rmSync } from 'node:fs';
import { resolve } from 'node:path';
import './setup.mjs';

rmSync('dist', { recursive: true, force: true });
execSync('npx tsc -p tsconfig.build.json', { stdio: ['ignore', 2, 2] });
chmodSync('dist/cli/main.js', 0o755);
removeUnreachableDeclarations();
// Imported late, since on a fresh clone it is setup.mjs that installs esbuild.
await import('./compact-modules.mjs');
await import('./bundle-vendor.mjs');

/** Users can import only the entry points, and each file takes a block of their disk. */
function removeUnreachableDeclarations() {
  const entries = Object.values(JSON.parse(readFileSync('package.json', 'utf8')).exports)
    .filter((path) => path.endsWith('.js'))
    .map((path) => path.replace(/\.js$/, '.d.ts'));
  const listed = execSync(`npx tsc --ignoreConfig --listFilesOnly --module nodenext ${entries.join(' ')}`);
  const reachable = new Set(
    String(listed)
      .split(/\r?\n/)
      .map((path) => resolve(path)),
  );
  for (const name of readdirSync('dist', { recursive: true })) {
    const path = resolve('dist', name);
    if (path.endsWith('.d.ts') && !reachable.has(path)) rmSync(path);
  }
}
