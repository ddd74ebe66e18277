import { EventEmitter } from 'node:events';
import { ConfigMap, InformerFactory } from 'kinform';
import { expect, onTestFinished, test } from 'vitest';
import { columnsOf } from '../../src/cli/watch/columns.ts';
import { LiveTable } from '../../src/cli/watch/live-table.ts';
import { freshNamespace, sharedPlane } from '../support/plane.ts';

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

  write(text: string) {
    for (const [token, count, command] of text.replaceAll('\u001b[', '␛').matchAll(/␛(\d*)([A-Z])|./gsu)) {
      const line = (this.#lines[this.#row] ?? '').slice(0, this.#column);
      if (command === 'A') this.#row -= Number(count);
      else if (command === 'B') this.#row += Number(count);
      else if (command === 'G') this.#column = 0;
      else if (command === 'K') this.#lines[this.#row] = count ? '' : line;
      else if (token === '\n') [this.#row, this.#column] = [this.#row + 1, 0];
      else if (/[␛\p{Cc}]/u.test(token)) throw new Error(`unexpected ${JSON.stringify(token)}`);
      else this.#lines[this.#row] = line + token + (this.#lines[this.#row] ?? '').slice(++this.#column);
    }
  }
}

test('the table follows the cache, says when it is stale and why, and fits the screen', async () => {
  const plane = await sharedPlane();
  const [kube, proxy] = await Promise.all([plane.connect(), plane.proxy()]);
  const namespace = await freshNamespace(kube);
  const create = (name) => kube.create(ConfigMap, { metadata: { namespace, name } });
  for (const name of ['map-10', 'map-2', 'map-1']) await create(name);
  const factory = new InformerFactory(await proxy.connect(), { namespaces: [namespace] });
  const terminal = new Terminal();
  const table = new LiveTable(factory.informer(ConfigMap), columnsOf(ConfigMap, {}), kube.clock, terminal as never);
  onTestFinished(() => table.close());
  const screen = () => expect.poll(() => terminal.screen.replace(/ +\d+s/g, ''));
  await factory.start();
  await screen().toBe('NAME     AGE\nmap-1\nmap-2\nmap-10\nsynced: 3 objects');

  const outage = proxy.inject({ respond: { status: 503, body: { kind: 'Status', message: 'down\u001b[2J' } } });
  proxy.reset();
  await screen().toMatch(/map-10\nSTALE for: cannot .*down\\u001b\[2J/);
  await kube.delete(ConfigMap, { namespace, name: 'map-2' });
  outage.remove();
  await screen().toMatch(/^NAME +AGE\nmap-1\nmap-10\nsynced: 2 objects, 1 reconnect$/);

  terminal.rows = 5;
  terminal.columns = 60;
  await create('x'.repeat(65));
  await kube.patch(ConfigMap, { namespace, name: 'map-10' }, { data: { changed: 'yes' } });
  await screen().toMatch(/^NAME *…\nmap-10 *…\nx{59}…\nsynced: the 2 latest to change of 3 objects, 1 reconnect$/);
});
