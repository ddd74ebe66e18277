import type { Deployment, Job, Lease, Node, Pod, Service } from '../../api/builtins.ts';
import type { KubeObject } from '../../api/object.ts';
import { qualifiedName, type Resource } from '../../api/resource.ts';

export interface Column<T = KubeObject> {
  readonly title: string;
  /** Shown only with `-o wide`. */
  readonly wide?: boolean;
  /** Room for the usual values, which the first objects may not show yet. */
  readonly width?: number;
  /** `now` is the wall time in milliseconds. */
  cell(object: T, now: number): string | number | undefined;
}

export interface ColumnOptions {
  readonly showNamespace?: boolean | undefined;
  readonly showLabels?: boolean | undefined;
  readonly wide?: boolean | undefined;
}

const UNITS = [
  ['d', 86_400],
  ['h', 3600],
  ['m', 60],
] as const;

/** In the largest unit of which there are at least two: `119s`, `2m`. */
export function age(ms: number): string {
  const seconds = Math.max(0, Math.floor(ms / 1000));
  const [unit, size] = UNITS.find(([, size]) => seconds >= 2 * size) ?? ['s', 1];
  return `${Math.floor(seconds / size)}${unit}`;
}

function since(time: string | undefined, now: number): string | undefined {
  return time ? age(now - Date.parse(time)) : undefined;
}

function podStatus({ metadata, status }: Pod): string | undefined {
  if (metadata.deletionTimestamp) return 'Terminating';
  const init = status?.initContainerStatuses?.find(({ state, started }) => {
    return state?.terminated?.exitCode !== 0 && !(started && status.phase === 'Running');
  });
  if (init) return `Init:${init.state?.waiting?.reason ?? init.state?.terminated?.reason ?? 'Running'}`;
  const reasons = (status?.containerStatuses ?? []).flatMap(({ state }) => {
    return state?.waiting?.reason ?? state?.terminated?.reason ?? [];
  });
  // One container that has completed says little about a pod whose others still run.
  const telling = reasons.find((reason) => reason !== 'Completed' || status?.phase === 'Succeeded');
  return status?.reason ?? telling ?? status?.phase;
}

function nodeStatus({ spec, status }: Node): string {
  const ready = status?.conditions?.find(({ type }) => type === 'Ready');
  const state = ready?.status === 'True' ? 'Ready' : ready ? 'NotReady' : 'Unknown';
  return spec?.unschedulable ? `${state},SchedulingDisabled` : state;
}

/** A custom resource's status can be anything, so only the two usual shapes are read. */
function usualStatus(object: KubeObject): string | undefined {
  const { status } = object as { status?: { phase?: unknown; conditions?: unknown } | null };
  if (object.metadata.deletionTimestamp) return 'Terminating';
  if (typeof status?.phase === 'string') return status.phase;
  const conditions = Array.isArray(status?.conditions) ? status.conditions : [];
  const ready = conditions.find((condition) => condition?.type === 'Ready');
  if (!ready) return undefined;
  if (ready.status === 'True') return 'Ready';
  return typeof ready.reason === 'string' && ready.reason ? `NotReady:${ready.reason}` : 'NotReady';
}

const POD: Column<Pod>[] = [
  {
    title: 'READY',
    cell: ({ spec, status }) =>
      `${status?.containerStatuses?.filter(({ ready }) => ready).length ?? 0}/${spec?.containers.length}`,
  },
  { title: 'STATUS', width: 11, cell: podStatus },
  {
    title: 'RESTARTS',
    cell: ({ status }) => (status?.containerStatuses ?? []).reduce((sum, { restartCount }) => sum + restartCount, 0),
  },
  { title: 'IP', wide: true, width: 12, cell: ({ status }) => status?.podIP },
  { title: 'NODE', wide: true, cell: ({ spec }) => spec?.nodeName },
];

const READY: Column<Deployment> = {
  title: 'READY',
  cell: ({ spec, status }) => `${status?.readyReplicas ?? 0}/${spec?.replicas}`,
};
const AVAILABLE: Column<Deployment> = { title: 'AVAILABLE', cell: ({ status }) => status?.availableReplicas ?? 0 };
const ROLLOUT: Column<Deployment>[] = [
  READY,
  { title: 'UP-TO-DATE', cell: ({ status }) => status?.updatedReplicas ?? 0 },
  AVAILABLE,
];

const NODE: Column<Node>[] = [
  { title: 'STATUS', cell: nodeStatus },
  { title: 'VERSION', wide: true, cell: ({ status }) => status?.nodeInfo?.kubeletVersion },
];

const SERVICE: Column<Service>[] = [
  { title: 'TYPE', cell: ({ spec }) => spec?.type },
  { title: 'CLUSTER-IP', cell: ({ spec }) => spec?.clusterIP },
  { title: 'PORTS', cell: ({ spec }) => spec?.ports?.map(({ port, protocol }) => `${port}/${protocol}`).join() },
];

const JOB: Column<Job>[] = [
  { title: 'COMPLETIONS', cell: ({ spec, status }) => `${status?.succeeded ?? 0}/${spec?.completions ?? 1}` },
];

const LEASE: Column<Lease>[] = [
  { title: 'HOLDER', cell: ({ spec }) => spec?.holderIdentity },
  { title: 'RENEWED', cell: ({ spec }, now) => since(spec?.renewTime, now) },
];

const BY_RESOURCE = new Map<string, readonly Column[]>([
  ['pods', POD],
  ['nodes', NODE],
  ['services', SERVICE],
  ['configmaps', []],
  ['secrets', []],
  ['deployments.apps', ROLLOUT],
  ['statefulsets.apps', ROLLOUT],
  ['replicasets.apps', [READY, AVAILABLE]],
  ['jobs.batch', JOB],
  ['leases.coordination.k8s.io', LEASE],
]);

const NAMESPACE: Column = { title: 'NAMESPACE', cell: ({ metadata }) => metadata.namespace };
const NAME: Column = { title: 'NAME', cell: ({ metadata }) => metadata.name };
const STATUS: Column = { title: 'STATUS', width: 11, cell: usualStatus };
const AGE: Column = { title: 'AGE', width: 4, cell: ({ metadata }, now) => since(metadata.creationTimestamp, now) };
const LABELS: Column = {
  title: 'LABELS',
  cell: ({ metadata }) =>
    Object.entries(metadata.labels ?? {})
      .map(([key, value]) => `${key}=${value}`)
      .join(),
};

/** In kubectl's order: the name, what is particular to the kind, the age, then the extras. */
export function columnsOf(resource: Resource, { showNamespace, showLabels, wide }: ColumnOptions): Column[] {
  const own = BY_RESOURCE.get(qualifiedName(resource)) ?? [STATUS];
  return [
    ...(showNamespace ? [NAMESPACE] : []),
    NAME,
    ...own.filter((column) => !column.wide),
    AGE,
    ...own.filter((column) => column.wide && wide),
    ...(showLabels ? [LABELS] : []),
  ];
}
