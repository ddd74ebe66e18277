// Reads from the core cluster all that `kinform protect status` shows.
import {
  Deployment,
  ForbiddenError,
  KinformError,
  type Kube,
  type KubeObject,
  keyOf,
  Lease,
  type ListOptions,
  type Resource,
  StatefulSet,
} from '../../../index.ts';
import { protectorKey } from '../../../protect/generator/pairs.ts';
import { Liveness } from '../../../protect/model/liveness.ts';
import { LIVENESS_LABEL } from '../../../protect/model/names.ts';
import { PodProtector } from '../../../protect/model/protector.ts';
import { type ProtectorReport, reportOn } from '../../../protect/model/report.ts';

export interface SurveyOptions {
  readonly namespaces: readonly string[] | undefined;
  readonly names: readonly string[];
  readonly selector: string | undefined;
  readonly livenessNamespace: string | undefined;
  readonly silentAfterMs: number | undefined;
  readonly protectionSelector: string;
  readonly signal: AbortSignal;
}

export interface Workload {
  readonly kind: string;
  readonly namespace: string;
  readonly name: string;
}

export interface Survey {
  /** False if there is no protector, if anything is unprotected or silent, or if the cells' liveness is unknown. */
  readonly ok: boolean;
  readonly protectors: readonly ProtectorReport[];
  /** Those that are selected for protection and have no protector. */
  readonly unprotectedWorkloads: readonly Workload[];
  /** What could not be checked, and why. */
  readonly unchecked: readonly string[];
}

export async function survey(kube: Kube, options: SurveyOptions): Promise<Survey> {
  const { namespaces, names, selector, livenessNamespace, silentAfterMs, protectionSelector, signal } = options;
  const unchecked: string[] = [];
  const list = async <T extends KubeObject>(
    resource: Resource<T>,
    within: readonly string[] | undefined,
    query: ListOptions & { readonly metadataOnly?: true },
  ): Promise<T[]> => {
    const lists = (within ?? [undefined]).map((namespace) => kube.list(resource, { ...query, namespace, signal }));
    return (await Promise.all(lists)).flatMap(({ items }) => items);
  };
  const ifAllowed = <T>(reading: Promise<T>, lost: string): Promise<T | undefined> =>
    reading.catch((error) => {
      if (!(error instanceof ForbiddenError)) throw error;
      unchecked.push(`${lost}: ${error.message}`);
      return undefined;
    });

  // Workloads come first, so that one which has just been selected has had a moment to get its protector.
  const workloads: (Workload & { readonly protector: string })[] = [];
  for (const resource of names.length === 0 && !selector ? [Deployment, StatefulSet] : []) {
    const listing = list<KubeObject>(resource, namespaces, { labelSelector: protectionSelector, metadataOnly: true });
    for (const object of (await ifAllowed(listing, `${resource.kind}s were not checked for protectors`)) ?? []) {
      const { namespace = '', name, deletionTimestamp } = object.metadata;
      if (deletionTimestamp) continue;
      workloads.push({ kind: resource.kind, namespace, name, protector: protectorKey({ resource }, object) });
    }
  }
  const all = await list(PodProtector, namespaces, { labelSelector: selector });
  const absent = names.find((name) => !all.some(({ metadata }) => metadata.name === name));
  if (absent !== undefined) throw new KinformError(`there is no PodProtector named ${JSON.stringify(absent)}`);
  const leases = await ifAllowed(
    list(Lease, livenessNamespace ? [livenessNamespace] : undefined, { labelSelector: LIVENESS_LABEL }),
    `the cells' liveness is unknown${livenessNamespace ? '' : ' (--liveness-namespace needs rights in one namespace only)'}`,
  );

  const time = { now: kube.clock.now(), monotonic: kube.clock.monotonic() };
  const liveness = leases && new Liveness();
  for (const lease of leases ?? []) liveness?.observe(lease, 'found', time);
  const protectors = all
    .filter(({ metadata }) => names.length === 0 || names.includes(metadata.name))
    .map((protector) => reportOn(protector, { liveness, silentAfterMs, ...time }));
  const keys = new Set(all.map(keyOf));
  const unprotectedWorkloads = workloads.flatMap(({ protector, ...workload }) =>
    keys.has(protector) ? [] : [workload],
  );
  const isSound = ({ problems, cells }: ProtectorReport): boolean =>
    problems.every(({ critical }) => !critical) && cells.every((cell) => cell.liveness === 'alive');
  return {
    ok: protectors.length > 0 && protectors.every(isSound) && unprotectedWorkloads.length === 0,
    protectors,
    unprotectedWorkloads,
    unchecked,
  };
}
