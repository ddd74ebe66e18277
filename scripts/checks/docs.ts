// Type-checks each ```ts block of the docs as a module of its own, and checks that links work inside the package.
import { spawnSync } from 'node:child_process';
import { mkdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { brokenLinks, pagesOf } from './links.ts';

const OUT = 'temp/docs';
const pages = pagesOf('.');

rmSync(OUT, { recursive: true, force: true });
mkdirSync(OUT, { recursive: true });
const problems = brokenLinks('.');
let blocks = 0;
for (const page of pages) {
  const text = readFileSync(page, 'utf8');
  for (const { 1: code, index } of text.matchAll(/^```(?:ts|typescript)\n(.*?)^```/gms)) {
    // Padded, so that the compiler's line numbers are the page's.
    const padding = '\n'.repeat(text.slice(0, index).split('\n').length);
    writeFileSync(join(OUT, `${page.replaceAll('/', '-')}.${++blocks}.ts`), `${padding}${code}export {};\n`);
  }
}
writeFileSync(join(OUT, 'tsconfig.json'), JSON.stringify({ extends: '../../tsconfig.json', include: ['.'] }));
const { status } = spawnSync('npx', ['tsc', '-p', OUT], { stdio: 'inherit' });
for (const problem of problems) console.error(problem);
console.log(`${blocks} code blocks on ${pages.length} pages`);
process.exitCode = status === 0 && problems.length === 0 && blocks > 0 ? 0 : 1;
