// A component in a process of its own, which sends itself a signal at the worst moment.
import { writeSync } from 'node:fs';
import { connect } from 'kinform';
import { Aggregator, Webhook } from 'kinform/protect';
import { systemClock } from '../../src/core/clock.ts';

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
  const logger = { debug: ignore, info: ignore, warn: ignore, error: (_: object, message: string) => say(message) };
  // It wakes a whole Lease later, and none of its timers has fired yet.
  const monotonic = () => systemClock.monotonic() + (struck ? options.leaderElection.leaseDurationMs : 0);
  await new Aggregator({
    ...options,
    core: await connect({ logger, clock: { ...systemClock, monotonic } }),
    // It has seen the first deletion, and has yet to count it.
    observer: { onPodEvent: strike, onReconcile: ({ wrote }) => wrote && struck && say('wrote') },
  }).run();
}
