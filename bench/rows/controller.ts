// Runs and measures a controller whose job is to give each pod with an ephemeral volume one PersistentVolumeClaim.
import type { Readable } from 'node:stream';
import { setTimeout } from 'node:timers/promises';
import { inParallel } from '../../src/core/parallel.ts';
import { until } from '../../src/core/until.ts';
import { InformerFactory, type Kube, PersistentVolumeClaim, Pod } from '../../src/index.ts';
import { ended } from '../../src/testing/workspace.ts';
import { spawnGo, syncTime } from '../go-peer.ts';
import { type Lab, NEVER, requestsSoFar } from '../lab.ts';
import { cpuMsOf, type Subject, withSubject } from '../subject.ts';
import type { ControllerCommands } from '../subjects/controller.ts';

const NAMESPACE = 'default';
const AT_ONCE = 16;
/** A controller that uses less than `cpuMs` of CPU time in `ms` has finished. The period is longer than the lag. */
const QUIET = { cpuMs: 50, ms: 500 };

/** A controller whose caches have just synced. */
interface Started {
  cpuMs(): number;
  /** Resolves once it has reconciled that many pods, where it can tell. */
  finished?(owners: number): Promise<void>;
  /** The memory that it holds beyond what it held before its caches synced, where that is measured. */
  heldBytes?(): Promise<number>;
}

export type Controller = <T>(work: (started: Started) => Promise<T>) => Promise<T>;

export function go(lab: Lab): Controller {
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

/** Measuring memory forces collections before the start, so the rows that compare times leave it off. */
export function kinform(lab: Lab, kubeconfig: string, { measureMemory = false } = {}): Controller {
  return (work) =>
    withSubject(lab, 'controller', async (subject: Subject<ControllerCommands>) => {
      await subject.call('prepare', kubeconfig);
      const baseline = measureMemory ? await subject.call('heldBytes') : 0;
      await subject.call('start');
      const finished = (owners: number): Promise<void> =>
        until('every pod to be reconciled', async () => (await subject.call('reconciled')) === owners, NEVER);
      const heldBytes = async (): Promise<number> => (await subject.call('heldBytes')) - baseline;
      return await work({ cpuMs: subject.cpuMs, finished, ...(measureMemory && { heldBytes }) });
    });
}

/** The time ends when a watch of our own has seen every child, and the CPU time when the controller has gone quiet. */
export async function measure(
  lab: Lab,
  kube: Kube,
  controller: Controller,
  owners: number,
): Promise<Record<'ms' | 'cpuMs' | 'heldBytes' | 'writes', number>> {
  const factory = new InformerFactory(kube);
  const claims = factory.informer(PersistentVolumeClaim, { select: [] });
  await factory.start();
  await inParallel(claims.list(), AT_ONCE, async (claim) => {
    await kube.patch(PersistentVolumeClaim, claim, { metadata: { finalizers: null } });
    await kube.delete(PersistentVolumeClaim, claim);
  });
  await until('the earlier children to go', async () => claims.size === 0, NEVER);
  const complete = new Promise<number>((resolve) => {
    claims.subscribe({ onAdd: () => claims.size === owners && resolve(performance.now()) });
  });
  const writesBefore = await writesSoFar(lab);
  const used = await controller(async (started) => {
    const [beganAt, cpuBefore] = [performance.now(), started.cpuMs()];
    const ms = (await complete) - beganAt;
    await settled(started, owners);
    // The CPU time is read first, so that it leaves out the collections that measuring memory forces.
    const cpuMs = started.cpuMs() - cpuBefore;
    return { ms, cpuMs, heldBytes: (await started.heldBytes?.()) ?? Number.NaN };
  });
  await factory.stop();
  return { ...used, writes: (await writesSoFar(lab)) - writesBefore };
}

export async function settled({ cpuMs, finished }: Started, owners: number): Promise<void> {
  await finished?.(owners);
  for (let before = -Infinity; cpuMs() - before >= QUIET.cpuMs; await setTimeout(QUIET.ms)) before = cpuMs();
}

/** By the server's own count: every request for a claim that is not a read, whatever its answer. */
export function writesSoFar(lab: Lab): Promise<number> {
  return requestsSoFar(lab, 'persistentvolumeclaims', /^(?!(GET|LIST|WATCH)$)/);
}

/** Creates the owners numbered from `first` up to, but not including, `end`. */
export async function createOwners(kube: Kube, first: number, end: number): Promise<void> {
  const ids = Array.from({ length: end - first }, (_, index) => first + index);
  await inParallel(ids, AT_ONCE, (id) => createOwner(kube, id));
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
