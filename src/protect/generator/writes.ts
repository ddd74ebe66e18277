import {
  ForbiddenError,
  type JsonPatchOperation,
  jsonPointer,
  type KeyContext,
  type Kube,
  type KubeObject,
  type Resource,
  retryOnConflict,
} from '../../index.ts';
import { REMOVE_CELL_ONCE_ANNOTATION } from '../model/names.ts';
import { PodProtector } from '../model/protector.ts';
import { cellsOf, statusOf } from '../model/status.ts';
import { readObject } from '../read-object.ts';
import type { Edits, Pair, Step, Workload } from './plan.ts';

/** The pair as the server has it now. */
export async function readPair(kube: Kube, { key, signal }: KeyContext, known: Workload | undefined): Promise<Pair> {
  const protector = await readObject(kube, PodProtector, key, { signal });
  const object = known && (await readObject(kube, known.kind.resource, known.object, { signal }));
  return { protector, workload: object && { kind: known.kind, object } };
}

/** Makes one write, over the very version that it was planned on. Returns the pair as it then stands. */
export async function perform(kube: Kube, ctx: KeyContext, step: Step, pair: Pair): Promise<Pair> {
  const patch = <T extends KubeObject>(resource: Resource<T>, object: T, edits: Edits): Promise<T> => {
    // A `replace` of the version fails as a conflict, where a `test` would fail as any invalid patch does.
    const version = {
      op: 'replace',
      path: '/metadata/resourceVersion',
      value: object.metadata.resourceVersion,
    } as const;
    return ctx
      .patch(resource, object, [version, ...edits])
      .catch(orElse(() => ctx.update(resource, edited(object, edits))));
  };
  switch (step.action) {
    case 'hold-workload':
    case 'release-workload': {
      const { kind, object } = step.workload;
      const patched = await patch(kind.resource, object, step.patch);
      return { ...pair, workload: isGone(patched, step.patch) ? undefined : { kind, object: patched } };
    }
    case 'create':
      return { ...pair, protector: await ctx.create(PodProtector, step.draft, { owner: false }) };
    case 'sync':
    case 'release-protector': {
      const patched = await patch(PodProtector, step.protector, step.patch);
      return { ...pair, protector: isGone(patched, step.patch) ? undefined : patched };
    }
    case 'delete':
      await ctx.delete(PodProtector, step.protector, { preconditions: { uid: step.protector.metadata.uid } });
      // Another's finalizer may still hold it, but the steps that follow are the same.
      return { ...pair, protector: undefined };
    case 'remove-cells':
      return { ...pair, protector: await removeCells(kube, ctx, step.protector, step.cells) };
  }
}

/** The chart's Role allows only `patch`, and Podseidon's only `update`. If both are refused, the first refusal is thrown. */
function orElse<T>(update: () => Promise<T>): (error: unknown) => Promise<T> {
  return async (error) => {
    if (!(error instanceof ForbiddenError)) throw error;
    return update().catch((second) => Promise.reject(second instanceof ForbiddenError ? error : second));
  };
}

function edited<T extends KubeObject>(object: T, edits: Edits): T {
  const result = { ...object };
  for (const { path, value } of edits) {
    const [, section, field] = path.split('/') as ['', keyof T, string];
    result[section] = { ...result[section], [field]: value };
  }
  return result;
}

/** The write that takes a deleted object's last finalizer removes it, and may be answered with its earlier state. */
function isGone({ metadata }: KubeObject, edits: Edits): boolean {
  const emptied = edits.some((edit) => edit.path === '/metadata/finalizers' && (edit.value as string[]).length === 0);
  return emptied && Boolean(metadata.deletionTimestamp);
}

async function removeCells(kube: Kube, ctx: KeyContext, protector: PodProtector, names: string): Promise<PodProtector> {
  const removed = new Set(names.split(',').map((name) => name.trim()));
  const kept = cellsOf(protector).filter(({ cellID }) => !removed.has(cellID));
  if (kept.length < cellsOf(protector).length) {
    await ctx.update(PodProtector, { ...protector, status: statusOf(kept) }, { subresource: 'status' });
  }
  // This depends on the annotation alone. A cell that is alive writes itself back at once, and must not be dropped twice.
  const path = jsonPointer('metadata', 'annotations', REMOVE_CELL_ONCE_ANNOTATION);
  const edits: JsonPatchOperation[] = [
    { op: 'test', path: '/metadata/uid', value: protector.metadata.uid },
    { op: 'test', path, value: names },
    { op: 'remove', path },
  ];
  const update = async (): Promise<PodProtector> => {
    const current = await kube.get(PodProtector, protector, { signal: ctx.signal });
    const { [REMOVE_CELL_ONCE_ANNOTATION]: found, ...annotations } = current.metadata.annotations ?? {};
    if (found !== names || current.metadata.uid !== protector.metadata.uid) return current;
    return ctx.update(PodProtector, { ...current, metadata: { ...current.metadata, annotations } });
  };
  const retry = { clock: kube.clock, signal: ctx.signal };
  return ctx.patch(PodProtector, protector, edits).catch(orElse(() => retryOnConflict(update, retry)));
}
