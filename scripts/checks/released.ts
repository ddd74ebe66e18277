// Checks that the released examples still work on the build in dist/. It takes them and their tests from git history,
// type-checks the examples against the built declarations, and runs the tests on a real control plane.
// It also checks that the generated Kubernetes types still accept and give what the released ones did.
import { execFileSync, spawnSync } from 'node:child_process';
import { cpSync, existsSync, mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { pathToFileURL } from 'node:url';
import { extract } from 'tar';
import { startVitest } from 'vitest/node';

/** The last release. This is the only place that names it. */
const RELEASED_COMMIT = '60bba73ebc18f91a09190a0e5105b82fe73165dd';
/** The examples, the helpers that their tests import, and the compiler options that they were released with. */
const RELEASED_PATHS = ['examples', 'test/support', 'test/cluster/support.ts', 'tsconfig.json'];
/** The generated types, and what they import. */
const RELEASED_TYPES = ['src/api/generated', 'src/api/object.ts'];

/**
 * The one intended difference from the release: a manager with no logger now writes INFO lines to stderr. The
 * operator's test accepts those lines, and still fails on a warning, an error or any other output there.
 */
const INTENDED_DIFFERENCE = {
  file: 'examples/operator/operator.test.ts',
  released: "stderr: ''",
  now: String.raw`stderr: expect.stringMatching(/^(\S+ INFO .*\n)*$/)`,
};

const problem = missingInput();
if (problem) {
  console.error(problem);
  process.exit(1);
}

// The project is inside the checkout, so that it finds vitest and kinform's own dependencies in node_modules.
mkdirSync('temp', { recursive: true });
const project = mkdtempSync(resolve('temp/released-'));
const installed = join(project, 'node_modules/kinform');
const compiled = join(project, 'compiled');
try {
  createProject();
  allowIntendedDifference();
  writeTypeComparison();
  if (!compile() || !(await runTests())) {
    console.error(`the examples of the released commit ${RELEASED_COMMIT} fail on this build`);
    process.exitCode = 1;
  }
} finally {
  rmSync(project, { recursive: true, force: true });
}

function missingInput(): string | undefined {
  if (!existsSync('dist/index.js')) return 'dist/ is missing: run npm run build first';
  if (spawnSync('git', ['cat-file', '-e', `${RELEASED_COMMIT}^{commit}`]).status === 0) return undefined;
  const { stdout } = spawnSync('git', ['rev-parse', '--is-shallow-repository'], { encoding: 'utf8' });
  const need = `this check reads the examples of the released commit ${RELEASED_COMMIT}`;
  return stdout?.trim() === 'true'
    ? `${need}, which this shallow clone lacks: run git fetch --unshallow`
    : `${need}, which git cannot find here: run it in a full clone of the repository`;
}

/** Makes a user's project of the released files, in which `kinform` is an installed copy of the new build. */
function createProject(): void {
  const archive = join(project, 'released.tar');
  execFileSync('git', ['archive', '--output', archive, RELEASED_COMMIT, ...RELEASED_PATHS, ...RELEASED_TYPES]);
  extract({ file: archive, cwd: project, sync: true });
  for (const path of ['dist', 'package.json']) cpSync(path, join(installed, path), { recursive: true });
  writeFileSync(join(project, 'package.json'), JSON.stringify({ private: true, type: 'module' }));
  // Without the released `paths`, the compiler resolves `kinform` through the package's exports.
  const compilerOptions = { paths: {}, noEmit: false, rootDir: '.', outDir: compiled };
  const config = { extends: './tsconfig.json', compilerOptions, include: ['examples', 'built-in-types.ts'] };
  writeFileSync(join(project, 'tsconfig.examples.json'), JSON.stringify(config));
}

function allowIntendedDifference(): void {
  const { file, released, now } = INTENDED_DIFFERENCE;
  const parts = readFileSync(join(project, file), 'utf8').split(released);
  if (parts.length !== 2) throw new Error(`${file} does not have "${released}" once: update INTENDED_DIFFERENCE`);
  writeFileSync(join(project, file), parts.join(now));
}

/** Writes a module that compiles only if each released type and its successor are assignable to each other. */
function writeTypeComparison(): void {
  const read = (file: string): string => readFileSync(join(project, 'src/api/generated', file), 'utf8');
  const names = [...read('index.ts').matchAll(/\* as (\w+) from '(.+)'/g)].flatMap(([, group, file = '']) =>
    [...read(file).matchAll(/^export (?:interface|type) (\w+)/gm)].map(([, name]) => `${group}.${name}`),
  );
  if (!names.includes('corev1.PodSpec')) throw new Error('cannot find the released types in src/api/generated');
  const lines = [
    "import type * as now from 'kinform';",
    "import type * as released from './src/api/generated/index.ts';",
    'declare function assignable<From extends To, To>(): void;',
    "assignable<now.Draft<now.Pod>['metadata'], released.metav1.ObjectMeta>();",
    ...names.map((name) => `assignable<released.${name}, now.${name}>(); assignable<now.${name}, released.${name}>();`),
  ];
  writeFileSync(join(project, 'built-in-types.ts'), lines.join('\n'));
}

/** Type-checks the examples and the comparison, and emits the programs that their tests start. */
function compile(): boolean {
  const { status } = spawnSync('npx', ['tsc', '-p', join(project, 'tsconfig.examples.json')], { stdio: 'inherit' });
  if (status === 0) console.log('the released examples and built-in types type-check against the built declarations');
  return status === 0;
}

/** Stands in for the released global setup, which would compile and use the released source. */
async function runTests(): Promise<boolean> {
  const testing = pathToFileURL(join(installed, 'dist/testing/index.js')).href;
  const { startControlPlane }: typeof import('kinform/testing') = await import(testing);
  const crds = [pathToFileURL(join(project, 'examples/operator/crd.yaml'))];
  const plane = await startControlPlane({ controllerManager: true, kubelet: true, crds });
  try {
    // No example may find the developer's own cluster, and each logs at the default level.
    process.env.KUBECONFIG = join(plane.dir, 'no-kubeconfig');
    delete process.env.KUBERNETES_SERVICE_HOST;
    delete process.env.KINFORM_LOG_LEVEL;
    const vitest = await startVitest('test', [], {
      config: false,
      root: project,
      watch: false,
      include: ['examples/**/*.test.ts'],
      setupFiles: ['test/support/after-file.ts'],
      provide: { plane: plane.address, compiled },
      maxWorkers: 3,
      testTimeout: 120_000,
      hookTimeout: 120_000,
      expect: { poll: { timeout: 45_000, interval: 25 } },
    });
    await vitest.close();
    // Vitest sets the exit code if a test fails, an error goes unhandled, or it finds no test.
    return !process.exitCode;
  } finally {
    await plane.stop();
  }
}
