import { EventEmitter } from 'node:events';
import { join } from 'node:path';
import { PassThrough } from 'node:stream';
import { ConfigMap, Event, InformerFactory, type Kube, type Resource, Secret } from 'kinform';
import type { ControlPlaneHandle } from 'kinform/testing';
import { beforeAll, expect, inject, onTestFinished, test, vi } from 'vitest';
import { note, shellQuoted } from '../../src/cli/output.ts';
import { LiveTable } from '../../src/cli/watch/live-table.ts';
import { tableSection } from '../../src/cli/watch/sections.ts';
import { freshNamespace, sharedPlane } from '../support/plane.ts';
import { Spawned } from '../support/process.ts';
import { widgets } from '../testing/widgets.ts';

/** A terminal that knows the few escapes that redrawing needs, and fails on any other. */
class Terminal extends EventEmitter {
  columns = 100;
  rows = 24;
  #lines = [''];
  #row = 0;
  #column = 0;

  hasColors = () => false;

  get screen() {
    return this.#lines.join('\n').trimEnd();
  }

  /** Like a real one, it wraps the lines that have become too long. */
  resize(columns: number, rows: number) {
    const lines = this.#lines.flatMap((line) => line.match(new RegExp(`.{1,${columns}}`, 'g')) ?? ['']);
    this.#row += lines.length - this.#lines.length;
    this.#lines = lines;
    Object.assign(this, { columns, rows }).emit('resize');
  }

  write(text: string) {
    for (const [token, count, command] of text.replaceAll('\u001b[', '␛').matchAll(/␛(\d*)([A-Z])|./gsu)) {
      const line = (this.#lines[this.#row] ?? '').slice(0, this.#column);
      if (command === 'A') this.#row -= Number(count);
      else if (command === 'B') this.#row += Number(count);
      else if (command === 'G') this.#column = 0;
      else if (command === 'H') [this.#row, this.#column] = [0, 0];
      else if (command === 'J') this.#lines.splice(this.#row, Infinity, line);
      else if (command === 'K') this.#lines[this.#row] = count ? '' : line;
      else if (token === '\n') [this.#row, this.#column] = [this.#row + 1, 0];
      else if (/[␛\p{Cc}]/u.test(token)) throw new Error(`unexpected ${JSON.stringify(token)}`);
      else this.#lines[this.#row] = line + token + (this.#lines[this.#row] ?? '').slice(++this.#column);
    }
  }
}

let plane: ControlPlaneHandle;
let kube: Kube;

beforeAll(async () => {
  plane = await sharedPlane();
  kube = await plane.connect();
});

async function show(namespace: string, resources: Resource[], { client = kube, clock = kube.clock } = {}) {
  const factory = new InformerFactory(client, { namespaces: [namespace] });
  const sections = resources.map((resource) => tableSection(factory, { resource }, {}));
  const terminal = new Terminal();
  const keyboard = Object.assign(new PassThrough(), { setRawMode: () => keyboard });
  const table = new LiveTable(sections, { clock, terminal, keyboard } as never);
  onTestFinished(async () => {
    table.close();
    await factory.stop();
  });
  await factory.start();
  const screen = () => expect.poll(() => terminal.screen.replace(/( +0)? +\d+s\b/g, '').replace(/ \(arrows.*/, ''));
  return { terminal, keyboard, screen };
}

test('the table follows the cache, says when it is stale and why, and keeps notes above itself', async () => {
  const [namespace, proxy] = await Promise.all([freshNamespace(kube), plane.proxy()]);
  for (const name of ['map-10', 'map-2', 'map-1']) await kube.create(ConfigMap, { metadata: { namespace, name } });
  const { terminal, screen } = await show(namespace, [ConfigMap], { client: await proxy.connect() });
  await screen().toBe('NAME     DATA   AGE\nmap-1\nmap-2\nmap-10\nsynced: 3 objects');

  const outage = proxy.inject({ respond: { status: 503, body: { kind: 'Status', message: 'down\u001b[2J' } } });
  proxy.reset();
  await screen().toMatch(/map-10\nSTALE for: cannot .*down\\u001b\[2J/);
  await kube.delete(ConfigMap, { namespace, name: 'map-2' });
  outage.remove();
  await screen().toMatch(/^NAME.*\nmap-1\nmap-10\nsynced: 2 objects, 1 reconnect$/);

  const stderr = vi.spyOn(process.stderr, 'write').mockImplementation((text) => !terminal.write(String(text)));
  note('Warning: deprecated');
  stderr.mockRestore();
  await screen().toMatch(/^Warning: deprecated\nNAME.*\nmap-1\nmap-10\nsynced: 2 objects, 1 reconnect$/);
});

test('the table scrolls, keeps its place as rows come and go, and follows a resize', async () => {
  const namespace = await freshNamespace(kube);
  const create = (name, kind: Resource = ConfigMap) => kube.create(kind, { metadata: { namespace, name } });
  await Promise.all([...[1, 2, 3, 4, 5, 6, 7, 8, 9].map((n) => create(`m${n}`)), create('s1', Secret)]);
  const { terminal, keyboard, screen } = await show(namespace, [ConfigMap, Secret]);
  const shows = (names: string, position: string) =>
    screen().toMatch(new RegExp(`^NAME +DATA +AGE\n${names.replaceAll(' ', '\n')}\nrows ${position}\nsynced[^\n]*$`));
  await screen().toMatch(/m9\n\nNAME +TYPE +DATA +AGE\ns1 +Opaque\nsynced: 10 objects$/);
  terminal.resize(60, 7);
  await shows('m1 m2 m3', '1-3 of 10');
  for (const [keys, names, position] of [
    ['j\u001b[B', 'm3 m4 m5', '3-5'],
    ['\u001b[6~', 'm6 m7 m8', '6-8'],
    ['k\u001b[A', 'm4 m5 m6', '4-6'],
    ['\u001b[5~', 'm1 m2 m3', '1-3'],
    ['kjjjj', 'm5 m6 m7', '5-7'],
  ]) {
    keyboard.write(keys);
    await shows(names, `${position} of 10`);
  }

  await Promise.all([create('a1'), create('a2')]);
  await shows('m5 m6 m7', '7-9 of 12');
  await kube.delete(ConfigMap, { namespace, name: 'm5' });
  await shows('m6 m7 m8', '7-9 of 11');
  keyboard.write('\u001b[F');
  await screen().toMatch(/^NAME +TYPE.*\ns1 +Opaque\nrows 11-11 of 11\n/);
  keyboard.write('\u001b[H');
  await shows('a1 a2 m1', '1-3 of 11');
  terminal.resize(10, 8);
  await screen().toMatch(/^NAME {3}DA…\na1.*\na2.*\nm1.*\nrows 1-3 …\nsynced: 1\n1 objects$/);
});

test('ages move with no event', async () => {
  const namespace = await freshNamespace(kube);
  const lastTimestamp = new Date(Date.now() - 20.5 * 86_400_000).toISOString();
  const involvedObject = { kind: 'ConfigMap', namespace, name: 'map' };
  await kube.create(Event, { metadata: { namespace, name: 'event' }, involvedObject, lastTimestamp, message: '5m' });
  await kube.create(ConfigMap, { metadata: { namespace, name: 'map' } });
  let ahead = 0;
  const clock = Object.assign(Object.create(kube.clock), { now: () => Date.now() + ahead });
  const { screen } = await show(namespace, [ConfigMap, Event], { clock });
  await screen().toMatch(/\n20d +configmap\/map +5m\n/);
  ahead = 10.1 * 86_400_000;
  await screen().toMatch(/\nmap +0 +10d\n.*\n30d +configmap\/map +5m\n/s);
});

test("when a CRD's columns change, every row gets the new ones", async () => {
  const { crd, Widget } = widgets();
  const [namespace] = await Promise.all([freshNamespace(kube), plane.installCrd(crd)]);
  const create = (name) => kube.create(Widget, { metadata: { namespace, name }, status: { phase: `phase-${name}` } });
  await create('a');
  const { screen } = await show(namespace, [Widget]);
  await screen().toMatch(/^NAME +AGE\na\n/);
  const additionalPrinterColumns = [{ name: 'Phase', type: 'string', jsonPath: '.status.phase' }];
  const versions = [{ ...crd.spec.versions[0], additionalPrinterColumns }];
  await kube.patch(await kube.resolve('crd'), crd, { spec: { versions } } as never);
  const changing = setInterval(
    () => void kube.patch(Widget, { namespace, name: 'b' }, { status: { at: Date.now() } }).catch(() => {}),
    200,
  );
  onTestFinished(() => clearInterval(changing));
  await create('b');
  await screen().toMatch(/^NAME +PHASE\na +phase-a\nb +phase-b\n/);
});

test('a server that gives no Table gets a name and an age, also if it refuses to stream a list', async () => {
  const [namespace, proxy] = await Promise.all([freshNamespace(kube), plane.proxy()]);
  const created = await kube.create(ConfigMap, { metadata: { namespace, name: 'map' } });
  const refusal = proxy.inject({ match: 'sendInitialEvents', respond: { status: 406 } });
  const list = { kind: 'ConfigMapList', metadata: created.metadata, items: [created] };
  proxy.inject({ match: /^(?!.*watch=).*configmaps/, respond: { status: 200, body: list } });
  const { terminal } = await show(namespace, [ConfigMap], { client: await proxy.connect() });
  await expect.poll(() => terminal.screen).toMatch(/^NAME +AGE\nmap +\d+s\nsynced: 1 object$/);
  expect(refusal.hits).toBe(1);
});

// The options of `script`, which provides the pseudo-terminal, are those of util-linux. That terminal has no size.
test.runIf(process.platform === 'linux')('a real terminal is restored on Ctrl-Z and on every exit', async () => {
  const namespace = await freshNamespace(kube);
  const env = { TERM: 'xterm', SHELL: '/bin/sh', HISTFILE: '' };
  const shell = new Spawned('script', ['-qc', 'sh -i', '/dev/null'], { kubeconfig: plane.kubeconfig, env });
  const type = (keys: string, answer: RegExp) => {
    shell.stdout = '';
    shell.child.stdin.write(keys);
    return shell.waitFor(answer);
  };
  const [tty] = await type('ulimit -c 0; PS1="ready$((1))>"; tty\n', /\/dev\/pts\/\d+(?=\s+ready1>)/);
  const isRaw = async () => (await new Spawned('stty', ['-F', tty, '-a']).exited).stdout.includes('-icanon');
  const command = [process.execPath, join(inject('compiled'), 'src/cli/main.js'), 'watch', 'cm', '-n', namespace];
  const start = async () => {
    const [, pid] = await type(
      `sh -c 'echo pid=$$; exec "$@"' - ${command.map(shellQuoted).join(' ')}\n`,
      /pid=(\d+).*synced/s,
    );
    expect(await isRaw()).toBe(true);
    return Number(pid);
  };
  const expectRestored = async (keys = '') => {
    if (keys) await type(keys, /ready1>/);
    else await shell.waitFor(/ready1>/);
    expect(await isRaw()).toBe(false);
  };

  await start();
  await expectRestored('\u001a');
  await type('fg\n', /synced/);
  expect(await isRaw()).toBe(true);
  await expectRestored('\u0003');
  await type('echo code=$?\n', /code=0.*ready1>/s);

  const pid = await start();
  process.kill(pid, 'SIGTSTP');
  await expectRestored();
  await type('fg\n', /synced/);
  process.kill(pid, 'SIGHUP');
  await expectRestored();

  await start();
  await expectRestored('q');
  shell.child.stdin.end('exit\n');
  await shell.exited;
});
