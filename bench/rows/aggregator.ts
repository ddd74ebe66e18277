import { PodProtector } from '../../src/protect/index.ts';
import { type Figure, median } from '../figures.ts';
import type { Lab } from '../lab.ts';
import { withReplay } from '../replay.ts';
import { appOf, namespaceOf } from '../stencil.ts';
import { withSubject } from '../subject.ts';
import type { ProtectCommands } from '../subjects/protect.ts';

const PODS = 150_000;
const REPLICAS = 15;
const FEW = 100;
const EVENTS = 20_000;

type Cost = Record<'cpu' | 'peakRss', number>;

function protectorOf(workload: number): PodProtector {
  const { apiVersion, kind } = PodProtector;
  const app = appOf(workload);
  const metadata = { namespace: namespaceOf(workload), name: app, uid: app.padEnd(36, '0'), resourceVersion: '1' };
  return {
    apiVersion,
    kind,
    metadata,
    spec: { minAvailable: REPLICAS - 1, minReadySeconds: 0, selector: { matchLabels: { app } } },
  };
}

/** Both sizes get the same events, each of which matches one protector. */
function measure(lab: Lab, count: number, as: 'command' | 'library'): Promise<Cost> {
  const protectors = Array.from({ length: count }, (_, workload) => protectorOf(workload));
  return withReplay(lab, { pods: PODS, replicas: REPLICAS, custom: protectors }, (replay) =>
    withSubject<ProtectCommands, Cost>(lab, 'protect', async (subject) => {
      if (as === 'command') await subject.call('keepHeapSmall');
      await subject.call('aggregate', replay.kubeconfig, count);
      const rounds = [];
      for (let round = 0; round < lab.runs; round++) {
        const handled = subject.call('podEvents', EVENTS);
        await subject.call('ping');
        rounds.push((await Promise.all([handled, replay.play({ count: EVENTS, workloads: FEW })]))[0]);
      }
      return { cpu: (median(rounds.map(({ cpuMs }) => cpuMs)) * 1000) / EVENTS, peakRss: subject.peakRss() };
    }),
  );
}

export async function aggregator(lab: Lab): Promise<Figure[]> {
  const few = await measure(lab, FEW, 'command');
  const many = await measure(lab, PODS / REPLICAS, 'command');
  const embedded = await measure(lab, PODS / REPLICAS, 'library');
  const peer = { name: 'at 100 protectors', value: few.cpu };
  return [
    { name: 'Aggregator: peak RSS', unit: 'bytes', ours: many.peakRss, target: { atMost: 512e6 } },
    { name: "Aggregator: peak RSS under Node's heap defaults", unit: 'bytes', ours: embedded.peakRss },
    { name: 'Aggregator: CPU time a pod event', unit: 'µs', ours: many.cpu, peer, target: { atMost: 2 } },
  ];
}
