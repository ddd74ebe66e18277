import { isDeepStrictEqual } from 'node:util';
import { keyOf } from '../../api/key.ts';
import type { KubeObject } from '../../api/object.ts';
import { qualifiedName, sameResource } from '../../api/resource.ts';
import { compareVersions } from '../../api/resource-version.ts';
import type { Kube } from '../../client/client.ts';
import { ConflictError, InvalidError, isMissingObject, NotFoundError } from '../../client/errors.ts';
import type { PatchOptions } from '../../client/options.ts';
import { retryOnConflict } from '../../client/retry-on-conflict.ts';
import { UsageError } from '../../core/errors.ts';
import { type Cache, isWhole } from '../caches.ts';
import { ObsoleteError } from '../errors.ts';
import type { Run } from './run.ts';
import { type Dropped, droppedBy, type Status, type StatusIntent, statusPatch } from './status.ts';
import type { Writer } from './writer.ts';

type WithStatus = KubeObject & { readonly status?: Status };

/** For each primary cache, what its resource's schema was seen to drop. */
const schemas = new WeakMap<Cache, Dropped>();

/**
 * Writes to the reconciled object's finalizers and status. Both are lists that others write too, so each write names
 * the state that it was worked out from, and is worked out again from the server's if that has moved.
 */
export class StatusWriter {
  readonly #kube: Kube;
  readonly #cache: Cache;
  readonly #writer: Writer;
  readonly #signal: AbortSignal;
  readonly #reconciled: KubeObject;
  /** The newest whole state known. */
  #latest: WithStatus | undefined;

  constructor({ kube, definition: { primary }, writer, signal, key }: Run, object: KubeObject) {
    this.#kube = kube;
    this.#cache = primary;
    this.#writer = writer;
    this.#signal = signal;
    this.#reconciled = object;
    this.#latest = isWhole(primary) ? object : undefined;
    // Any write of this run may change the object, and a change must not be skipped for matching an older state.
    writer.onOutcome = ({ resource, target }, outcome) => {
      if (!(sameResource(resource, primary.resource) && keyOf(target) === key)) return;
      const stored = outcome.type === 'stored' && resource.version === primary.resource.version && outcome.object;
      if (stored && stored.metadata.uid === object.metadata.uid) this.#learn(stored);
      else this.#latest = undefined;
    };
  }

  setStatus(change: Omit<StatusIntent, 'generation'>): Promise<void> {
    const dropped = schemas.get(this.#cache) ?? { status: false, conditions: false };
    schemas.set(this.#cache, dropped);
    const intent = { ...change, generation: this.#reconciled.metadata.generation };
    return this.#edit(async ({ metadata: { resourceVersion }, status = {} }) => {
      const patch = statusPatch(status, intent, dropped, this.#kube.clock.now());
      if (!patch) return;
      try {
        const stored = await this.#patch({ metadata: { resourceVersion }, status: patch }, { subresource: 'status' });
        Object.assign(dropped, droppedBy(patch, stored.status ?? {}, intent));
      } catch (cause) {
        if (!(cause instanceof NotFoundError)) throw cause;
        await this.#read();
        const name = qualifiedName(this.#cache.resource);
        throw new UsageError(`${name} has no status subresource; a CRD needs "subresources: {status: {}}"`, { cause });
      }
    });
  }

  /** The patch tests the list and not the version, so a busy status does not get in its way. */
  setFinalizer(name: string, wanted: boolean): Promise<void> {
    return this.#edit(async ({ metadata: { uid, finalizers, deletionTimestamp } }) => {
      const others = finalizers?.filter((finalizer) => finalizer !== name) ?? [];
      if ((finalizers?.includes(name) ?? false) === wanted) return;
      if (wanted && deletionTimestamp) throw this.#obsolete('is being deleted');
      try {
        await this.#patch([
          { op: 'test', path: '/metadata/uid', value: uid },
          { op: 'test', path: '/metadata/finalizers', value: finalizers ?? null },
          { op: 'add', path: '/metadata/finalizers', value: wanted ? [...others, name] : others },
        ]);
      } catch (error) {
        if (!(error instanceof InvalidError || error instanceof NotFoundError)) throw error;
        // A failed test looks like any other invalid patch.
        const now = (await this.#read()).metadata;
        if (isDeepStrictEqual([now.finalizers, now.deletionTimestamp], [finalizers, deletionTimestamp])) throw error;
        throw new ConflictError(error.action, { code: 409, message: 'other writers keep changing its finalizers' });
      }
    });
  }

  #edit(attempt: (latest: WithStatus) => Promise<void>): Promise<void> {
    const fromLatest = async (tries: number): Promise<void> =>
      attempt((tries === 0 && this.#latest) || (await this.#read()));
    return retryOnConflict(fromLatest, { signal: this.#signal });
  }

  #patch(patch: object, options: PatchOptions = {}): Promise<WithStatus> {
    const { resource } = this.#cache;
    const target = this.#reconciled.metadata;
    return this.#writer.write('patch', { resource, target }, options, (guarded) =>
      this.#kube.patch(resource, target, patch, guarded),
    );
  }

  /** Answers can arrive out of order. */
  #learn(object: KubeObject): void {
    const known = this.#latest?.metadata.resourceVersion ?? '';
    if (!(compareVersions(object.metadata.resourceVersion, known) < 0)) this.#latest = object;
  }

  async #read(): Promise<WithStatus> {
    try {
      const object = await this.#kube.get(this.#cache.resource, this.#reconciled, { signal: this.#signal });
      if (object.metadata.uid !== this.#reconciled.metadata.uid) throw this.#obsolete('has been replaced');
      this.#learn(object);
      return object;
    } catch (error) {
      throw isMissingObject(error) ? this.#obsolete('has been deleted') : error;
    }
  }

  #obsolete(what: string): ObsoleteError {
    return new ObsoleteError(`${this.#cache.resource.kind} ${keyOf(this.#reconciled)} ${what}`);
  }
}
