// The rows on a controller: 2,000 pods with an ephemeral volume, each to get one PersistentVolumeClaim that it owns.
import type { Readable } from 'node:stream';
import { setTimeout } from 'node:timers/promises';
import { inParallel } from '../../src/core/parallel.ts';
import { InformerFactory, type Kube, PersistentVolumeClaim, Pod } from '../../src/index.ts';
import { until } from '../../src/testing/until.ts';
import { ended } from '../../src/testing/workspace.ts';
import { type Figure, medians } from '../figures.ts';
import { spawnGo, syncTime } from '../go-peer.ts';
import { fetchBytes } from '../http.ts';
import { type Lab, NEVER } from '../lab.ts';
import { cpuMsOf, type Subject, withSubject } from '../subject.ts';
import type { ControllerCommands } from '../subjects/controller.ts';

const OWNERS = 2000;
const LAG_MS = 200;
const NAMESPACE = 'default';
const AT_ONCE = 16;
/** A controller that uses less than `cpuMs` of CPU time in `ms` has finished. The period is longer than the lag. */
const QUIET = { cpuMs: 50, ms: 500 };

/** A controller whose caches have just synced. */
interface Started {
  cpuMs(): number;
  /** Resolves once it has reconciled every pod, where it can tell. */
  finished?(): Promise<void>;
}

type Controller = <T>(work: (started: Started) => Promise<T>) => Promise<T>;

export async function reconcile(lab: Lab): Promise<Figure[]> {
  const kube = await lab.plane.connect({ rateLimit: { qps: Infinity, burst: 1 } });
  await inParallel([...Array(OWNERS).keys()], AT_ONCE, (id) => createOwner(kube, id));
  const [direct, lagging] = [await lab.plane.proxy(), await lab.plane.proxy()];
  lagging.inject({ match: ({ watch }) => watch, lagMs: LAG_MS });
  const ours = kinform(lab, lab.plane.kubeconfig);
  const taker = (controller: Controller) => () => measure(lab, kube, controller);
  const all = await medians(lab.runs, {
    go: taker(go(lab)),
    proxied: taker(kinform(lab, direct.kubeconfig)),
    lagging: taker(kinform(lab, lagging.kubeconfig)),
    ours: taker(ours),
  });
  const before = await writesSoFar(lab);
  await ours(settled);
  const onRestart = (await writesSoFar(lab)) - before;
  const versusGo = (key: 'ms' | 'cpuMs', atMost: number): Omit<Figure, 'name'> => ({
    unit: 'ms',
    ours: all.ours[key],
    peer: { name: 'client-go', value: all.go[key] },
    target: { atMost },
  });
  return [
    { name: 'Controller: time for 2,000 children', ...versusGo('ms', 1.6) },
    { name: 'Controller: CPU time for them', ...versusGo('cpuMs', 3) },
    { name: 'Controller: writes for each child', unit: 'each', ours: all.ours.writes / OWNERS, target: { atMost: 1 } },
    { name: 'Controller: writes on a restart', unit: 'count', ours: onRestart, target: { atMost: 0 } },
    {
      name: `Controller: time with watches ${LAG_MS} ms late`,
      unit: 'ms',
      ours: all.lagging.ms,
      peer: { name: 'without lag', value: all.proxied.ms },
      target: { atMost: 1.25 },
    },
  ];
}

function go(lab: Lab): Controller {
  return async (work) => {
    const child = spawnGo(lab, ['--secure-port=0', '--kube-api-qps=5000', '--kube-api-burst=5000']);
    const gone = ended(child);
    try {
      await syncTime(child.stderr as Readable);
      child.stderr?.resume();
      return await work({ cpuMs: () => cpuMsOf(child) });
    } finally {
      child.kill('SIGKILL');
      await gone;
    }
  };
}

function kinform(lab: Lab, kubeconfig: string): Controller {
  return (work) =>
    withSubject(lab, 'controller', async (subject: Subject<ControllerCommands>) => {
      await subject.call('start', kubeconfig);
      const finished = (): Promise<void> =>
        until('every pod to be reconciled', async () => (await subject.call('reconciled')) === OWNERS, NEVER);
      return await work({ cpuMs: subject.cpuMs, finished });
    });
}

/** The time ends when a watch of our own has seen every child, and the CPU time when the controller has gone quiet. */
async function measure(
  lab: Lab,
  kube: Kube,
  controller: Controller,
): Promise<Record<'ms' | 'cpuMs' | 'writes', number>> {
  const factory = new InformerFactory(kube);
  const claims = factory.informer(PersistentVolumeClaim, { select: [] });
  await factory.start();
  await inParallel(claims.list(), AT_ONCE, async (claim) => {
    await kube.patch(PersistentVolumeClaim, claim, { metadata: { finalizers: null } });
    await kube.delete(PersistentVolumeClaim, claim);
  });
  await until('the earlier children to go', async () => claims.size === 0, NEVER);
  const complete = new Promise<number>((resolve) => {
    claims.subscribe({ onAdd: () => claims.size === OWNERS && resolve(performance.now()) });
  });
  const writesBefore = await writesSoFar(lab);
  const used = await controller(async (started) => {
    const [beganAt, cpuBefore] = [performance.now(), started.cpuMs()];
    const ms = (await complete) - beganAt;
    await settled(started);
    return { ms, cpuMs: started.cpuMs() - cpuBefore };
  });
  await factory.stop();
  return { ...used, writes: (await writesSoFar(lab)) - writesBefore };
}

async function settled({ cpuMs, finished }: Started): Promise<void> {
  await finished?.();
  for (let before = -Infinity; cpuMs() - before >= QUIET.cpuMs; await setTimeout(QUIET.ms)) before = cpuMs();
}

/** By the server's own count: every request for a claim that is not a read, whatever its answer. */
async function writesSoFar({ plane }: Lab): Promise<number> {
  const lines = String(await fetchBytes(plane, `${plane.url}/metrics`)).split('\n');
  return lines
    .filter((line) => line.startsWith('apiserver_request_total{') && line.includes('resource="persistentvolumeclaims"'))
    .filter((line) => !/verb="(GET|LIST|WATCH)"/.test(line))
    .reduce((sum, line) => sum + Number(line.split(' ').at(-1)), 0);
}

function createOwner(kube: Kube, id: number): Promise<Pod> {
  const spec = { accessModes: ['ReadWriteOnce'], resources: { requests: { storage: '1Gi' } } };
  const volumeClaimTemplate = { metadata: { labels: { app: 'bench' } }, spec };
  return kube.create(Pod, {
    metadata: { namespace: NAMESPACE, name: `owner-${id}` },
    spec: {
      containers: [{ name: 'app', image: 'example.com/app:1' }],
      volumes: [{ name: 'scratch', ephemeral: { volumeClaimTemplate } }],
    },
  });
}
