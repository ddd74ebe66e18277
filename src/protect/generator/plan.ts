import { isDeepStrictEqual } from 'node:util';
import {
  type Draft,
  jsonPointer,
  type KubeObject,
  matchesSelector,
  type OwnerReference,
  type Requirement,
  type ResourceDefinition,
  UsageError,
} from '../../index.ts';
import { GENERATOR_FINALIZER, REMOVE_CELL_ONCE_ANNOTATION, SOURCE_LABELS } from '../model/names.ts';
import type { PodProtector } from '../model/protector.ts';
import { protectorName, sourceLabels } from './names.ts';
import type { AnyWorkloadKind } from './workloads.ts';

export interface Policy {
  readonly selector: readonly Requirement[];
  readonly protectNonZero: boolean;
}

export interface Workload {
  readonly kind: AnyWorkloadKind;
  readonly object: KubeObject;
}

/** A workload, and the protector that bears its name. */
export interface Pair {
  readonly workload: Workload | undefined;
  readonly protector: PodProtector | undefined;
}

/** One write. */
export type Step =
  | { readonly action: 'hold-workload' | 'release-workload'; readonly workload: Workload; readonly patch: Edits }
  | { readonly action: 'create'; readonly draft: Draft<PodProtector> }
  | { readonly action: 'sync' | 'release-protector'; readonly protector: PodProtector; readonly patch: Edits }
  | { readonly action: 'delete'; readonly protector: PodProtector }
  | { readonly action: 'remove-cells'; readonly protector: PodProtector; readonly cells: string };

/** Each sets one field of `metadata` or `spec`. */
export type Edits = readonly { readonly op: 'add'; readonly path: string; readonly value: unknown }[];

export interface Warning {
  readonly reason: 'ProtectorNameTaken' | 'ProtectionConflict' | 'WorkloadVanished';
  readonly message: string;
}

const NOTHING_TO_SPARE =
  'with maxUnavailable 0, protection refuses every eviction and no drain can finish; allow at least 1';

/**
 * The next write, or undefined once the pair is as it should be. A workload has the finalizer from before its
 * protector exists until after that is deleted, so a crash between any two steps cannot hide an intended deletion.
 */
export function nextStep({ workload, protector }: Pair, policy: Policy): Step | undefined {
  const cells = protector?.metadata.annotations?.[REMOVE_CELL_ONCE_ANNOTATION];
  if (protector && cells !== undefined) return { action: 'remove-cells', protector, cells };
  // Absence shows no intent: the workload may have been lost, so its protector stays.
  if (!workload) return undefined;
  if (protector && !isGenerated(protector)) return release(workload, undefined);
  return isWanted(workload, policy) ? protect(workload, protector) : release(workload, protector);
}

/** What is amiss with a pair that needs no further step. */
export function warningOf({ workload, protector }: Pair, policy: Policy): Warning | undefined {
  if (!workload) {
    if (!protector || !hasFinalizer(protector)) return undefined;
    const message = `no watched workload owns this protector; it holds until its finalizer ${GENERATOR_FINALIZER} is removed`;
    return { reason: 'WorkloadVanished', message };
  }
  if (!isWanted(workload, policy)) return undefined;
  if (protector && !isGenerated(protector)) {
    const message = `PodProtector ${protector.metadata.name} was not generated, so it is left as it is; delete it to have one generated`;
    return { reason: 'ProtectorNameTaken', message };
  }
  const { replicas, maxUnavailable, warning } = workload.kind.describe(workload.object);
  const message = warning ?? (replicas > 0 && maxUnavailable <= 0 ? NOTHING_TO_SPARE : undefined);
  return message === undefined ? undefined : { reason: 'ProtectionConflict', message };
}

function isWanted({ kind, object }: Workload, { selector, protectNonZero }: Policy): boolean {
  if (!matchesSelector(selector, object.metadata.labels)) return false;
  return !object.metadata.deletionTimestamp || (protectNonZero && kind.describe(object).replicas > 0);
}

/** Either mark is enough, so that an edit which removes the other is undone. */
function isGenerated(protector: PodProtector): boolean {
  return hasFinalizer(protector) || protector.metadata.labels?.[SOURCE_LABELS.kind] !== undefined;
}

function protect(workload: Workload, protector: PodProtector | undefined): Step | undefined {
  const { object } = workload;
  if (!hasFinalizer(object)) {
    // The server lets no finalizer be added to an object that is being deleted.
    if (!object.metadata.deletionTimestamp) {
      return { action: 'hold-workload', workload, patch: [finalizerEdit(object, true)] };
    }
    if (!protector) return undefined;
  }
  const draft = draftFor(workload);
  if (!protector) return { action: 'create', draft };
  const patch = editsToward(draft, protector);
  return patch.length > 0 ? { action: 'sync', protector, patch } : undefined;
}

function release(workload: Workload, protector: PodProtector | undefined): Step | undefined {
  if (protector && hasFinalizer(protector)) {
    return { action: 'release-protector', protector, patch: [finalizerEdit(protector, false)] };
  }
  if (protector && !protector.metadata.deletionTimestamp) return { action: 'delete', protector };
  if (!hasFinalizer(workload.object)) return undefined;
  return { action: 'release-workload', workload, patch: [finalizerEdit(workload.object, false)] };
}

function draftFor({ kind, object }: Workload): Draft<PodProtector> {
  const { namespace, name, uid } = object.metadata;
  const { replicas, maxUnavailable, minReadySeconds, selector } = kind.describe(object);
  if (!selector) throw new UsageError(`${kind.resource.kind} ${namespace}/${name} has no pod selector`);
  return {
    metadata: {
      namespace,
      name: protectorName(kind.resource, name),
      labels: sourceLabels(kind.resource, name),
      finalizers: [GENERATOR_FINALIZER],
      ownerReferences: [{ ...typeOf(kind.resource), name, uid, controller: true }],
    },
    spec: { minAvailable: Math.max(0, replicas - maxUnavailable), minReadySeconds, selector },
  };
}

function typeOf({ group, version, kind }: ResourceDefinition): { apiVersion: string; kind: string } {
  return { apiVersion: group ? `${group}/${version}` : version, kind };
}

/** Touches only what the generator sets: other labels, owners and finalizers, and the rest of the spec, are the user's. */
function editsToward(draft: Draft<PodProtector>, protector: PodProtector): Edits {
  const { labels, ownerReferences = [], deletionTimestamp } = protector.metadata;
  const [owner] = draft.metadata.ownerReferences as [OwnerReference];
  const owners = ownerReferences.some(({ uid, controller }) => controller && uid === owner.uid)
    ? ownerReferences
    : [...ownerReferences.filter(({ uid, controller }) => !controller && uid !== owner.uid), owner];
  return [
    ...edit(['metadata', 'labels'], labels, { ...labels, ...draft.metadata.labels }),
    ...edit(['metadata', 'ownerReferences'], ownerReferences, owners),
    ...(hasFinalizer(protector) || deletionTimestamp ? [] : [finalizerEdit(protector, true)]),
    ...(['minAvailable', 'minReadySeconds', 'selector'] as const).flatMap((field) =>
      edit(['spec', field], protector.spec[field], draft.spec[field]),
    ),
  ];
}

function edit(path: readonly ['metadata' | 'spec', string], current: unknown, value: unknown): Edits {
  return isDeepStrictEqual(current, value) ? [] : [{ op: 'add', path: jsonPointer(...path), value }];
}

function hasFinalizer({ metadata }: KubeObject): boolean {
  return metadata.finalizers?.includes(GENERATOR_FINALIZER) ?? false;
}

function finalizerEdit({ metadata }: KubeObject, present: boolean): Edits[number] {
  const others = (metadata.finalizers ?? []).filter((name) => name !== GENERATOR_FINALIZER);
  return { op: 'add', path: '/metadata/finalizers', value: present ? [...others, GENERATOR_FINALIZER] : others };
}
