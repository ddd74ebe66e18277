// One replica of all that the soak runs: the example operator, jobs that claim from a pool, and pod protection.
import { randomUUID } from 'node:crypto';
import { setTimeout } from 'node:timers/promises';
import { ConfigMap, connect, Deployment, type Informer, type KubeObject, keyOf, Manager, Pod, Pool } from 'kinform';
import { Aggregator, ProtectorGenerator, Webhook } from 'kinform/protect';
import { pino } from 'pino';
import { App, addAppController } from '../examples/operator/operator.ts';
import { CLIENT_TIMINGS, type Command, LEASE_TIMINGS, NAMESPACES, REQUEST_TIMEOUT_MS, send } from './protocol.ts';
import { sharedNow } from './shared-clock.ts';
import { reportUsage } from './usage.ts';

const JOBS = 4;
const LEASE = { namespace: 'default', ...LEASE_TIMINGS };

const { kubeconfig, https } = JSON.parse(process.argv[2] as string);
const stop = new AbortController();
const { signal } = stop;
process.on('SIGTERM', () => stop.abort());
const reporting = reportUsage(signal);

const logger = pino({ level: 'warn' }, process.stderr);
const kube = await connect({ kubeconfig, logger, ...CLIENT_TIMINGS });
const manager = new Manager(kube, {
  namespaces: [NAMESPACES.apps],
  leaderElection: { ...LEASE, name: 'operator' },
  shutdownTimeoutMs: 60_000,
});
addAppController(manager, new Set());
const pool = new Pool(kube, ConfigMap, { namespace: NAMESPACES.pool, label: 'claimed-by', ttlMs: 2000 });
const protection = { core: kube, defaults: { aggregationRateMillis: 200, compactThreshold: 3 } };
const webhook = new Webhook({ ...protection, workers: kube, https });
const aggregator = new Aggregator({
  ...protection,
  requestDeadlineMs: REQUEST_TIMEOUT_MS,
  leaderElection: { ...LEASE, name: 'aggregator' },
});
const generator = new ProtectorGenerator({ core: kube, leaderElection: { ...LEASE, name: 'generator' } });

const apps = manager.cache.informer(App);
const deployments = manager.cache.informer(Deployment);
const pods = manager.cache.informer(Pod, { indexes: { bound: (pod) => String(Boolean(pod.spec?.nodeName)) } });
const replayed = new Map<string, Pod>();
pods.subscribe({
  onAdd: (pod) => void replayed.set(keyOf(pod), pod),
  onUpdate: (_, pod) => void replayed.set(keyOf(pod), pod),
  onDelete: (pod) => void replayed.delete(keyOf(pod)),
});

function report(): void {
  const ifSynced = (informer: Informer<KubeObject>, objects = informer.list()): readonly KubeObject[] | undefined =>
    informer.freshness.state === 'synced' ? objects : undefined;
  const caches = {
    apps: ifSynced(apps),
    deployments: ifSynced(deployments),
    pods: ifSynced(pods),
    'pods by events': ifSynced(pods, [...replayed.values()]),
    'pods by index': ifSynced(pods, [...pods.byIndex('bound', 'true'), ...pods.byIndex('bound', 'false')]),
    pool: ifSynced(pool.informer),
  };
  send({ type: 'caches', caches });
}

let claiming = false;

/** Every job uses one owner value, which must not let two of them share an object. */
async function job(): Promise<void> {
  const held = await pool.claim('soak', { signal });
  const claim = randomUUID();
  // One job in ten lasts long enough to be renewed.
  for (let ticks = Math.random() < 0.1 ? 30 : 3; ticks > 0; ticks--) {
    const at = sharedNow();
    if (held.signal.aborted) break;
    send({ type: 'holding', uid: held.object.metadata.uid, claim, at });
    await setTimeout(100);
  }
  await held.release({ signal });
}

async function repeat(work: () => Promise<unknown>): Promise<void> {
  try {
    while (!signal.aborted) await work();
  } catch (error) {
    if (!signal.aborted) throw error;
  }
}

process.on('message', (command: Command) => {
  if (command === 'report') report();
  else claiming = command === 'claim';
});
const running = Promise.all([manager.run({ signal }), aggregator.run({ signal }), generator.run({ signal })]);
await Promise.race([running, Promise.all([pool.start(), webhook.start()])]);
send({ type: 'ready', webhookPort: webhook.ports.https as number });
await Promise.all([
  running,
  ...Array.from({ length: JOBS }, () => repeat(() => (claiming ? job() : setTimeout(100)))),
  reporting,
]);
await Promise.all([pool.stop(), webhook.stop()]);
await kube.close();
// Nothing else may keep the process alive.
process.disconnect();
