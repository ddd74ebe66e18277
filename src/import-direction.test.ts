import { spawnSync } from 'node:child_process';
import { cpSync, mkdirSync, mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { dirname, join, resolve } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';

const FORBIDDEN = {
  'core/a.ts': '../api/key.ts',
  'client/config/a.ts': '../../cache/store.ts',
  'cache/a.ts': '../controller/index.ts',
  'controller/context/a.ts': '../../manager/manager.ts',
  'events/a.ts': '../controller/types.ts',
  'queue/a.ts': '../index.ts',
  'claim/a.ts': '../cli/flags.ts',
  'crd/a.ts': '../client/client.ts',
  'webhook/a.ts': '../manager/manager.ts',
  'controller/a.ts': '../webhook/server.ts',
  'testing/a.ts': '../cache/index.ts',
  'protect/model/a.ts': 'node:fs',
  'protect/webhook/a.ts': '../aggregator/options.ts',
  'protect/a.ts': '../core/abort.ts',
  'protect/generator/c.ts': '../../core/options.ts',
  'protect/generator/a.ts': '../../cache/store.ts',
};
const ALLOWED = { 'cache/b.ts': '../client/client.ts', 'protect/webhook/b.ts': '../../index.ts' };

test('the linter refuses imports against the layout, and no others', () => {
  const root = mkdtempSync(join(tmpdir(), 'kinform-lint-'));
  onTestFinished(() => rmSync(root, { recursive: true }));
  cpSync('biome.json', join(root, 'biome.json'));
  for (const [file, source] of Object.entries({ ...FORBIDDEN, ...ALLOWED })) {
    mkdirSync(dirname(join(root, 'src', file)), { recursive: true });
    writeFileSync(join(root, 'src', file), `import * as x from '${source}';\nexport { x };\n`);
  }
  const args = ['lint', '--vcs-enabled=false', '--reporter=github', 'src'];
  const { stdout } = spawnSync(resolve('node_modules/.bin/biome'), args, { cwd: root, encoding: 'utf8' });
  const refused = [...stdout.matchAll(/noRestrictedImports,file=.*?src\/([^,]+)/g)].map(([, file]) => file);
  expect(refused.sort()).toEqual(Object.keys(FORBIDDEN).sort());
});
