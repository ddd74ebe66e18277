// Type-checks each ```ts block of the docs as a module of its own, and checks that relative links lead somewhere.
import { spawnSync } from 'node:child_process';
import { existsSync, mkdirSync, readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';

const OUT = 'temp/docs';
const pages = ['README.md', 'CONTRIBUTING.md', ...readdirSync('docs').map((name) => `docs/${name}`)].filter((path) =>
  path.endsWith('.md'),
);

/** The anchors that GitHub gives a page's headings. */
function anchorsOf(page: string): string[] {
  return [...readFileSync(page, 'utf8').matchAll(/^#+ (.*)$/gm)].map(([, title = '']) =>
    title
      .toLowerCase()
      .replace(/[^\w\- ]/g, '')
      .replaceAll(' ', '-'),
  );
}

function brokenLinks(page: string, text: string): string[] {
  const prose = text.replace(/^```.*?^```/gms, '').replace(/`[^`\n]*`/g, '');
  return [...prose.matchAll(/\]\((?!https?:)([^)#]*)(?:#([^)]*))?\)/g)].flatMap(([link, path, anchor]) => {
    const target = path ? join(dirname(page), path) : page;
    const found = existsSync(target) && (!anchor || !target.endsWith('.md') || anchorsOf(target).includes(anchor));
    return found ? [] : [`${page}: the link ${link.slice(1)} leads nowhere`];
  });
}

rmSync(OUT, { recursive: true, force: true });
mkdirSync(OUT, { recursive: true });
const problems: string[] = [];
let blocks = 0;
for (const page of pages) {
  const text = readFileSync(page, 'utf8');
  problems.push(...brokenLinks(page, text));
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
