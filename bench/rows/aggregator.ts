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

type Cost = Record<'cpu' | 'matching' | 'peakRss', number>;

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
function measure(lab: Lab, count: number): Promise<Cost> {
  const protectors = Array.from({ length: count }, (_, workload) => protectorOf(workload));
  return withReplay(lab, { pods: PODS, replicas: REPLICAS, protectors }, (replay) =>
    withSubject<ProtectCommands, Cost>(lab, 'protect', async (subject) => {
      await subject.call('aggregate', replay.kubeconfig, count);
      const rounds = [];
      for (let round = 0; round < lab.runs; round++) {
        const handled = subject.call('podEvents', EVENTS);
        await subject.call('ping');
        rounds.push((await Promise.all([handled, replay.play({ count: EVENTS, workloads: FEW })]))[0]);
      }
      const each = (values: number[]): number => (median(values) * 1000) / EVENTS;
      return {
        cpu: each(rounds.map(({ cpuMs }) => cpuMs)),
        matching: each(rounds.map(({ matchingMs }) => matchingMs)),
        peakRss: subject.peakRss(),
      };
    }),
  );
}

export async function aggregator(lab: Lab): Promise<Figure[]> {
  const few = await measure(lab, FEW);
  const many = await measure(lab, PODS / REPLICAS);
  const versus = (key: keyof Cost): Omit<Figure, 'name'> => ({
    unit: 'µs',
    ours: many[key],
    peer: { name: 'at 100 protectors', value: few[key] },
    target: { atMost: 2 },
  });
  return [
    { name: 'Aggregator: peak RSS', unit: 'bytes', ours: many.peakRss, target: { atMost: 512e6 } },
    { name: 'Aggregator: CPU time a pod event', ...versus('cpu') },
    { name: 'Aggregator: of which, finding its protectors', ...versus('matching') },
  ];
}
