// A component in a process of its own, which sends itself a signal at the worst moment.
import { writeSync } from 'node:fs';
import { connect } from 'kinform';
import { Aggregator, Webhook } from 'kinform/protect';

const [component, signal, json] = process.argv.slice(2) as [string, string, string];
const options = { core: await connect(), ...JSON.parse(json) };
const say = (line: string) => writeSync(1, `${line}\n`);

let struck = false;
function strike() {
  if (struck) return;
  struck = true;
  say('struck');
  process.kill(process.pid, signal);
}

if (component === 'webhook') {
  // Its reservations are stored, and none of their reviews has been answered.
  const webhook = new Webhook({ ...options, observer: { onBatch: ({ result }) => result === 'written' && strike() } });
  await webhook.start();
  say(`port ${webhook.ports.https}`);
} else {
  const ignore = () => {};
  await new Aggregator({
    ...options,
    core: await connect({ logger: { debug: ignore, info: ignore, warn: ignore, error: (_, message) => say(message) } }),
    // It has seen the first deletion, and has yet to count it.
    observer: { onPodEvent: strike, onReconcile: ({ wrote }) => wrote && struck && say('wrote') },
  }).run();
}
