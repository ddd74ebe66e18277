// Replaces each file in dist/vendor/ with a bundle of the code that it re-exports, and writes that code's licences.
// Users get the parts of those packages that kinform uses, without installing the packages.
import { readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { isBuiltin } from 'node:module';
import { build } from 'esbuild';

/** An ES module has no `require`, so CommonJS code gets each of Node's own modules from an import. */
const importBuiltins = {
  name: 'import-builtins',
  setup(plugin) {
    plugin.onResolve({ filter: /./ }, ({ path, kind }) =>
      kind === 'require-call' && isBuiltin(path) ? { path, namespace: 'builtin' } : undefined,
    );
    plugin.onLoad({ filter: /./, namespace: 'builtin' }, ({ path }) => ({
      contents: `import builtin from '${path}'; module.exports = builtin;`,
    }));
  },
};

const { metafile } = await build({
  entryPoints: ['src/vendor/*.ts'],
  outdir: 'dist/vendor',
  bundle: true,
  platform: 'node',
  target: 'node20.19',
  format: 'esm',
  minify: true,
  // For stack traces, and for errors that take their class's name.
  keepNames: true,
  banner: { js: '// Third-party code. Its licences are in LICENSES.txt, in this folder.' },
  plugins: [importBuiltins],
  metafile: true,
});

const inputs = Object.values(metafile.outputs).flatMap((output) => Object.keys(output.inputs));
const folders = new Set(inputs.flatMap((path) => /^.*node_modules\/(?:@[^/]+\/)?[^/]+/.exec(path) ?? []));
writeFileSync(
  'dist/vendor/LICENSES.txt',
  [...folders]
    .sort()
    .map(noticeOf)
    .join(`\n${'-'.repeat(80)}\n\n`),
);

function noticeOf(folder) {
  const { name, version, license } = JSON.parse(readFileSync(`${folder}/package.json`, 'utf8'));
  const files = readdirSync(folder).filter((file) => /^(licen[cs]e|copying|(copyright)?notice)/i.test(file));
  if (files.length === 0) throw new Error(`${name} has no licence file to ship with its code: make it a dependency`);
  const texts = files.map((file) => readFileSync(`${folder}/${file}`, 'utf8').trim());
  return `${name} ${version} (${license})\n\n${texts.join('\n\n')}\n`;
}
