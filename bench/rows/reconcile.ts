// The rows on a controller: pods with an ephemeral volume, each to get one PersistentVolumeClaim that it owns.
import { type Figure, format, medians } from '../figures.ts';
import type { Lab } from '../lab.ts';
import { type Controller, createOwners, go, kinform, measure, settled, writesSoFar } from './controller.ts';

const OWNERS = 2000;
const MANY_OWNERS = 20_000;
const LAG_MS = 200;
const UNLIMITED = { rateLimit: { qps: Infinity, burst: 1 } };

export async function reconcile(lab: Lab): Promise<Figure[]> {
  const kube = await lab.plane.connect(UNLIMITED);
  await createOwners(kube, 0, OWNERS);
  const [direct, lagging] = [await lab.plane.proxy(), await lab.plane.proxy()];
  lagging.inject({ match: ({ watch }) => watch, lagMs: LAG_MS });
  const ours = kinform(lab, lab.plane.kubeconfig);
  const taker = (controller: Controller) => () => measure(lab, kube, controller, OWNERS);
  const all = await medians(lab.runs, {
    go: taker(go(lab)),
    proxied: taker(kinform(lab, direct.kubeconfig)),
    lagging: taker(kinform(lab, lagging.kubeconfig)),
    ours: taker(ours),
  });
  const before = await writesSoFar(lab);
  await ours((started) => settled(started, OWNERS));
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

/** Compares kinform with itself: what each owner costs when there are ten times as many. */
export async function owners(lab: Lab): Promise<Figure[]> {
  const kube = await lab.plane.connect(UNLIMITED);
  const ours = kinform(lab, lab.plane.kubeconfig, { measureMemory: true });
  const costOfEach = async (count: number): Promise<Record<'micros' | 'bytes', number>> => {
    const { cpuMs, heldBytes } = await measure(lab, kube, ours, count);
    return { micros: (cpuMs * 1000) / count, bytes: heldBytes / count };
  };
  await createOwners(kube, 0, OWNERS);
  const { few } = await medians(Math.min(lab.runs, 3), { few: () => costOfEach(OWNERS) });
  await createOwners(kube, OWNERS, MANY_OWNERS);
  const many = await costOfEach(MANY_OWNERS);
  const versusFew = (key: 'micros' | 'bytes'): Omit<Figure, 'name' | 'unit'> => ({
    ours: many[key],
    peer: { name: `at ${format('count', OWNERS)}`, value: few[key] },
    target: { atMost: 1.3 },
  });
  const size = `${format('count', MANY_OWNERS)} owners`;
  return [
    { name: `${size}: CPU time an owner`, unit: 'µs', ...versusFew('micros') },
    { name: `${size}: held an owner`, unit: 'bytes', ...versusFew('bytes') },
  ];
}
