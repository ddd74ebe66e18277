// One replica of the sharded operator. It tells the soak when each of its runs is under way.
import { randomUUID } from 'node:crypto';
import { connect } from 'kinform';
import { pino } from 'pino';
import { CLIENT_TIMINGS, LEASE_TIMINGS, send } from '../protocol.ts';
import { sharedNow } from '../shared-clock.ts';
import { reportUsage } from '../usage.ts';
import { journalOperator } from './operator.ts';
import { RunPresence } from './witnesses.ts';

const TICK_MS = 50;

async function exclusive(key: string, guard: () => void, work: () => Promise<unknown>): Promise<void> {
  const run = randomUUID();
  const presence = new RunPresence(guard, LEASE_TIMINGS);
  const tick = (): void => {
    const at = sharedNow();
    if (presence.counts(at)) send({ type: 'running', key, run, at });
  };
  const timer = setInterval(tick, TICK_MS);
  tick();
  try {
    await work();
  } finally {
    clearInterval(timer);
    tick();
  }
}

const { kubeconfig, name, fence } = JSON.parse(process.argv[2] as string);
const stop = new AbortController();
process.on('SIGTERM', () => stop.abort());
const reporting = reportUsage(stop.signal);
const kube = await connect({ kubeconfig, logger: pino({ level: 'warn' }, process.stderr), ...CLIENT_TIMINGS });
const manager = journalOperator(kube, { identity: `${name}.${process.pid}`, fence, exclusive });
manager.add(() => send({ type: 'ready' }), { leaderOnly: false });
await Promise.all([manager.run({ signal: stop.signal }), reporting]);
await kube.close();
// Nothing else may keep the process alive.
process.disconnect();
