// Follows docs/tutorial.md, with a tarball of dist/ and a local control plane in place of the reader's own cluster.
import assert from 'node:assert/strict';
import { type ChildProcess, execFileSync, spawn } from 'node:child_process';
import { once } from 'node:events';
import { copyFileSync, existsSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { delimiter, dirname, join, resolve } from 'node:path';
import { until } from '../../src/core/until.ts';
import { CustomResourceDefinition, Pod } from '../../src/index.ts';
import { type ControlPlane, startControlPlane } from '../../src/testing/index.ts';
import { type Edit, outputPattern, type Step, stepsOf } from './tutorial-page.ts';

const RUNNING = 'site-operator is running';
const signal = AbortSignal.timeout(600_000);
const scratch = mkdtempSync(join(tmpdir(), 'kinform-tutorial-'));
const open = new Set<Terminal>();

/** Commands in a process group of their own, as in a terminal, and all that they have printed. */
class Terminal {
  output = '';
  readonly exited: Promise<number | null>;
  readonly #shell: ChildProcess;

  constructor(commands: string, cwd: string, env: NodeJS.ProcessEnv) {
    const args = ['-e', '-o', 'pipefail', '-c', commands];
    this.#shell = spawn('bash', args, { cwd, env, detached: true, stdio: ['ignore', 'pipe', 'pipe'] });
    for (const stream of [this.#shell.stdout, this.#shell.stderr]) {
      stream?.setEncoding('utf8').on('data', (text) => (this.output += text));
    }
    open.add(this);
    // "close" also waits for every process that has inherited the output.
    this.exited = once(this.#shell, 'close', { signal }).then(([code]) => {
      open.delete(this);
      return code;
    });
  }

  async printed(text: string, times = 1): Promise<void> {
    const hasPrinted = (): boolean => this.output.split(text).length > times;
    await until(JSON.stringify(text), async () => hasPrinted() || !open.has(this), signal);
    assert(hasPrinted(), `it ended before printing ${text}:\n${this.output}`);
  }

  kill(name: NodeJS.Signals): Promise<number | null> {
    process.kill(-(this.#shell.pid as number), name);
    return this.exited;
  }
}

/** The reader's environment: none of what `npm run` adds here, so that the project must bring its own tools. */
function environmentFor({ kubeconfig, binaries: { kubectl } }: ControlPlane): NodeJS.ProcessEnv {
  assert(kubectl, 'the tutorial needs kubectl');
  const inherited = Object.entries(process.env).filter(([name]) => !/^npm_(?!config_(registry|cache)$)/.test(name));
  const path = (process.env.PATH ?? '').split(delimiter).filter((dir) => !dir.includes('node_modules'));
  return {
    ...Object.fromEntries(inherited),
    PATH: [...path, dirname(kubectl)].join(delimiter),
    KUBECONFIG: kubeconfig,
    KUBECACHEDIR: join(scratch, 'kubectl-cache'),
    npm_config_prefer_offline: 'true',
    npm_config_audit: 'false',
  };
}

/** Takes the page's steps. Docker is left out, and the two paths that a reader fills in are filled in. */
class Reader {
  cwd = scratch;
  restarts = 0;
  readonly #cluster: ControlPlane;
  readonly #tarball: string;
  #dev: { terminal: Terminal; kubeconfig: string } | undefined;

  constructor(cluster: ControlPlane, tarball: string) {
    this.#cluster = cluster;
    this.#tarball = tarball;
  }

  take(step: Step): Promise<void> {
    if ('edits' in step) return this.#edit(step.edits);
    if (step.commands === 'npm run dev\n') return this.#startDev(step.commands);
    if (step.commands === 'unset KUBECONFIG\n') return this.#stopDev();
    return this.#run(step.commands, step.output);
  }

  async #run(commands: string, shown: string | undefined): Promise<void> {
    const TARBALL = `/path/to/${this.#tarball}`;
    const KUBECONFIG = this.#dev?.kubeconfig ?? this.#cluster.kubeconfig;
    const script = commands
      .replace(TARBALL, join(scratch, this.#tarball))
      .replace('/the/printed/path', KUBECONFIG)
      .replace(/^docker .*\n/gm, '');
    const terminal = new Terminal(script, this.cwd, { ...environmentFor(this.#cluster), KUBECONFIG });
    const failed = (await terminal.exited) !== 0;
    assert.equal(failed, shown?.startsWith('Error') ?? false, `${script}\n${terminal.output}`);
    if (shown) assert.match(terminal.output, outputPattern(shown));
    for (const [, folder = ''] of script.matchAll(/\bcd (\S+)/g)) this.cwd = resolve(this.cwd, folder);
  }

  async #edit(edits: readonly Edit[]): Promise<void> {
    for (const { path, before, after } of edits) {
      const parts = readFileSync(join(this.cwd, path), 'utf8').split(before);
      assert.equal(parts.length, 2, `${path} must have this exactly once:\n${before}`);
      writeFileSync(join(this.cwd, path), parts.join(after));
    }
    await this.#dev?.terminal.printed(RUNNING, ++this.restarts + 1);
  }

  async #startDev(commands: string): Promise<void> {
    const terminal = new Terminal(commands, this.cwd, environmentFor(this.#cluster));
    await terminal.printed(RUNNING);
    const kubeconfig = /export KUBECONFIG=(\S+)/.exec(terminal.output)?.[1];
    assert(kubeconfig, `it did not say how to use kubectl:\n${terminal.output}`);
    this.#dev = { terminal, kubeconfig };
  }

  async #stopDev(): Promise<void> {
    assert(this.#dev, 'npm run dev is not running');
    const { terminal, kubeconfig } = this.#dev;
    const sandbox = dirname(kubeconfig);
    const processes = (): string[] =>
      execFileSync('ps', ['-A', '-ww', '-o', 'args='], { encoding: 'utf8' })
        .split('\n')
        .filter((args) => args.includes(sandbox) || args.includes(this.cwd));
    assert.notDeepEqual(processes(), []);
    await terminal.kill('SIGINT');
    this.#dev = undefined;
    await until('Ctrl-C to end the sandbox and the operator', async () => processes().length === 0, signal);
    assert(!existsSync(sandbox), "Ctrl-C left the sandbox's files");
    const { items } = await (await this.#cluster.connect()).list(CustomResourceDefinition);
    assert.deepEqual(items, [], "the project touched the reader's own cluster");
  }
}

/** Runs the built file alone in a folder that has no node_modules above it. */
async function checkBundle(project: string): Promise<void> {
  await using plane = await startControlPlane({ controllerManager: true, kubelet: true, signal });
  copyFileSync(join(project, 'dist/operator.mjs'), join(scratch, 'operator.mjs'));
  const env = { ...environmentFor(plane), KINFORM_SANDBOX: plane.kubeconfig };
  const operator = new Terminal('exec node operator.mjs', scratch, env);
  await operator.printed(RUNNING);
  const site = '{"apiVersion":"example.com/v1","kind":"Site","metadata":{"name":"one"},"spec":{"image":"nginx:1.27"}}';
  const commands = `kubectl apply -f - <<<'${site}'
    kubectl wait --for condition=Ready --timeout 1m site --selector example.com/team=unassigned
    kubectl get configmap one`;
  const user = new Terminal(commands, scratch, env);
  assert.equal(await user.exited, 0, user.output + operator.output);
  assert.equal(await operator.kill('SIGTERM'), 0, operator.output);
}

function report(done: string): void {
  console.log(`${process.uptime().toFixed(0).padStart(3)} s  ${done}`);
}

try {
  assert(existsSync('dist'), 'run "npm run build" first');
  const pack = ['pack', '--silent', '--ignore-scripts', '--pack-destination', scratch];
  const tarball = execFileSync('npm', pack, { encoding: 'utf8' }).trim();
  await using cluster = await startControlPlane({ controllerManager: true, kubelet: true, signal });
  const reader = new Reader(cluster, tarball);
  for (const step of stepsOf(readFileSync('docs/tutorial.md', 'utf8'))) {
    await reader.take(step);
    report('edits' in step ? `edited ${step.edits.at(-1)?.path}` : (step.commands.trimEnd().split('\n').at(-1) ?? ''));
  }
  assert(existsSync(join(reader.cwd, 'node_modules/kinform')), 'the project has no kinform of its own');
  assert(reader.restarts > 0, 'the page no longer changes the operator while it runs');
  const { items: pods } = await (await cluster.connect()).list(Pod, { namespace: 'ops' });
  assert.equal(pods.length, 2, "the page no longer ends with the operator's two pods admitted");
  await checkBundle(reader.cwd);
  report('the built file runs with no node_modules');
} finally {
  for (const terminal of open) {
    console.error(terminal.output);
    await terminal.kill('SIGKILL').catch(() => {});
  }
  rmSync(scratch, { recursive: true, force: true });
}
