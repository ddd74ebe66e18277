import {
  type JsonPatchOperation,
  jsonPointer,
  type Kube,
  type KubeObject,
  NotFoundError,
  type ObjectRef,
  type RequestOptions,
  type Resource,
} from '../../index.ts';
import { REMOVE_CELL_ONCE_ANNOTATION } from '../model/names.ts';
import { PodProtector } from '../model/protector.ts';
import { cellsOf, statusOf } from '../model/status.ts';
import type { Pair, Step, Workload } from './plan.ts';

/** The pair as the server has it now. */
export async function readPair(
  kube: Kube,
  key: string,
  known: Workload | undefined,
  options: RequestOptions,
): Promise<Pair> {
  const read = <T extends KubeObject>(resource: Resource<T>, ref: ObjectRef): Promise<T | undefined> =>
    kube.get(resource, ref, options).catch(absent);
  const protector = await read(PodProtector, key);
  const object = known && (await read(known.kind.resource, known.object));
  return { protector, workload: object && { kind: known.kind, object } };
}

/** Makes one write, over the very version that it was planned on. Returns the pair as it then stands. */
export async function perform(kube: Kube, step: Step, pair: Pair, options: RequestOptions): Promise<Pair> {
  const patch = <T extends KubeObject>(
    resource: Resource<T>,
    object: T,
    edits: readonly JsonPatchOperation[],
  ): Promise<T> => {
    // A `replace` of the version fails as a conflict, where a `test` would fail as any invalid patch does.
    const version = {
      op: 'replace',
      path: '/metadata/resourceVersion',
      value: object.metadata.resourceVersion,
    } as const;
    return kube.patch(resource, object, [version, ...edits], options);
  };
  switch (step.action) {
    case 'hold-workload':
    case 'release-workload': {
      const { kind, object } = step.workload;
      const patched = await patch(kind.resource, object, step.patch);
      return { ...pair, workload: isGone(patched, step.patch) ? undefined : { kind, object: patched } };
    }
    case 'create':
      return { ...pair, protector: await kube.create(PodProtector, step.draft, options) };
    case 'sync':
    case 'release-protector': {
      const patched = await patch(PodProtector, step.protector, step.patch);
      return { ...pair, protector: isGone(patched, step.patch) ? undefined : patched };
    }
    case 'delete': {
      const preconditions = { uid: step.protector.metadata.uid };
      const held = await kube.delete(PodProtector, step.protector, { ...options, preconditions }).catch(absent);
      return { ...pair, protector: held?.metadata.deletionTimestamp ? held : undefined };
    }
    case 'remove-cells':
      return { ...pair, protector: await removeCells(kube, step.protector, step.cells, options) };
  }
}

function absent(error: unknown): undefined {
  if (!(error instanceof NotFoundError)) throw error;
}

/** The write that takes a deleted object's last finalizer removes it, and may be answered with its earlier state. */
function isGone({ metadata }: KubeObject, edits: readonly JsonPatchOperation[]): boolean {
  const emptied = edits.some(
    (edit) => edit.op === 'add' && edit.path === '/metadata/finalizers' && (edit.value as string[]).length === 0,
  );
  return emptied && Boolean(metadata.deletionTimestamp);
}

async function removeCells(
  kube: Kube,
  protector: PodProtector,
  names: string,
  options: RequestOptions,
): Promise<PodProtector> {
  const removed = new Set(names.split(',').map((name) => name.trim()));
  const kept = cellsOf(protector).filter(({ cellID }) => !removed.has(cellID));
  if (kept.length < cellsOf(protector).length) {
    await kube.update(PodProtector, { ...protector, status: statusOf(kept) }, { ...options, subresource: 'status' });
  }
  // This depends on the annotation alone. A cell that is alive writes itself back at once, and must not be dropped twice.
  const path = jsonPointer('metadata', 'annotations', REMOVE_CELL_ONCE_ANNOTATION);
  const edits: JsonPatchOperation[] = [
    { op: 'test', path: '/metadata/uid', value: protector.metadata.uid },
    { op: 'test', path, value: names },
    { op: 'remove', path },
  ];
  return kube.patch(PodProtector, protector, edits, options);
}
