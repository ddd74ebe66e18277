import type { ObjectMeta } from '../../api/generated/meta.ts';
import { nameOf, type ObjectName, type ObjectRef } from '../../api/key.ts';
import type { KubeObject } from '../../api/object.ts';
import type { Resource } from '../../api/resource.ts';
import type { Blocker } from '../../cache/author.ts';
import type { Kube } from '../../client/client.ts';
import type { Visits } from '../clusters/visits.ts';
import type { Definition } from '../definition.ts';
import type { ReadRecorder } from '../tracking/tracked-reads.ts';
import type { EventInput, KeyContext } from '../types.ts';
import type { WorkerSlot } from '../worker-slots.ts';
import type { Calls } from './calls.ts';
import type { RestMapper } from './rest-mapper.ts';
import type { WantedChildren } from './wanted-children.ts';
import type { Writer } from './writer.ts';

/** One run of one key. */
export interface Run extends Pick<KeyContext, 'key' | 'reasons' | 'failures' | 'signal' | 'guard' | 'logger'> {
  readonly kube: Kube;
  readonly definition: Definition;
  readonly restMapper: RestMapper;
  readonly writer: Writer;
  readonly calls: Calls;
  readonly reads: ReadRecorder;
  readonly wanted: WantedChildren;
  readonly visits: Visits;
  readonly worker: WorkerSlot;
  /** Aborts when a shutdown or a handover begins to wait for this run. */
  readonly draining: AbortSignal;
  /** Ends the run, even if the reconciler catches the error. The key runs again once the first blocker is confirmed. */
  readonly putOff: (blockers: readonly Blocker[]) => never;
  /** What the key must wait for, if the run was put off. */
  blockers: readonly Blocker[] | undefined;
  /** Whether the key's object was the controller's when the run last looked. */
  hasObject: boolean;
  /** The fingerprints of applies that are known to change nothing: those of the key's last run, and this run's. */
  readonly fingerprints: { readonly earlier: ReadonlySet<string> | undefined; readonly used: Set<string> };
  readonly event: (event: EventInput, reconciled?: KubeObject) => void;
  readonly report: (error: Error) => void;
}

/** An object that a reconciler wants to write. */
export type Body = { readonly metadata?: ObjectMeta };

/** The name that `ref` stands for. Where it leaves the namespace out, the key's own is meant. */
export function targetOf({ key }: Run, { namespaced }: Resource, ref: ObjectRef): ObjectName {
  const { namespace, name } = nameOf(ref);
  return { namespace: namespaced ? namespace || nameOf(key).namespace : undefined, name };
}
