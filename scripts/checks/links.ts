import { existsSync, readdirSync, readFileSync, statSync } from 'node:fs';
import { join, posix } from 'node:path';

/** An inline link or image, a reference definition, or an HTML attribute. */
const LINK = /(?:\]\(|^\[[^\]^]+\]: *|\b(?:href|src)=")(?![a-z]+:)([^\s)"#]*)(?:#([^\s)"]*))?/gm;

/** The files and folders that the package at `root` ships. */
function shippedPaths(root: string): string[] {
  return ['README.md', 'package.json', ...JSON.parse(readFileSync(join(root, 'package.json'), 'utf8')).files];
}

/** The Markdown pages that the package at `root` ships, by their path in it. */
export function pagesOf(root: string): string[] {
  const isFolder = (path: string): boolean =>
    statSync(join(root, path), { throwIfNoEntry: false })?.isDirectory() ?? false;
  const under = (path: string): string[] =>
    isFolder(path) ? readdirSync(join(root, path)).flatMap((name) => under(`${path}/${name}`)) : [path];
  return shippedPaths(root)
    .flatMap(under)
    .filter((path) => path.endsWith('.md'));
}

/** A message for each relative link that would not work in an installed copy of the package at `root`. */
export function brokenLinks(root: string): string[] {
  const shipped = shippedPaths(root);
  return pagesOf(root).flatMap((page) =>
    [...proseOf(join(root, page)).matchAll(LINK)].flatMap(([, path, anchor]) => {
      const target = path ? posix.join(posix.dirname(page), path) : page;
      const link = `${page}: the link to ${path}${anchor ? `#${anchor}` : ''}`;
      if (!shipped.some((entry) => `${target}/`.startsWith(`${entry}/`))) {
        return [`${link} leaves the package; name the file without a link, or add it to "files" in package.json`];
      }
      const file = join(root, target);
      const found = existsSync(file) && (!anchor || !file.endsWith('.md') || anchorsOf(file).includes(anchor));
      return found ? [] : [`${link} leads nowhere`];
    }),
  );
}

function proseOf(file: string): string {
  return readFileSync(file, 'utf8')
    .replace(/^```.*?^```/gms, '')
    .replace(/`[^`\n]*`/g, '');
}

/** The anchors that GitHub gives a page's headings. */
function anchorsOf(file: string): string[] {
  return [...readFileSync(file, 'utf8').matchAll(/^#+ (.*)$/gm)].map(([, title = '']) =>
    title
      .toLowerCase()
      .replace(/[^\w\- ]/g, '')
      .replaceAll(' ', '-'),
  );
}
