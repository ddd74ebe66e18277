import type { ObjectName } from '../../api/key.ts';
import type { KubeObject } from '../../api/object.ts';
import type { Resource } from '../../api/resource.ts';
import { ApiError, ConnectionError } from '../../client/errors.ts';
import type { RequestOptions, WriteOptions } from '../../client/options.ts';
import { Scope } from '../../core/abort.ts';
import type { Ledger, Write } from '../ledger.ts';
import type { Written } from '../scheduler.ts';

export interface WriterSetup {
  readonly ledger: Ledger;
  readonly signal: AbortSignal;
  readonly guard: () => void;
  readonly fieldManager: string;
  /** See `Scheduler.writing`. */
  readonly writing: () => (written: Written | undefined) => void;
}

/** What a write is aimed at. */
export interface Aim {
  readonly resource: Resource;
  readonly target: ObjectName;
  /** For a deletion, the UID of the object that goes, if known. */
  readonly uid?: string | undefined;
  readonly deletes?: boolean;
}

/** The one way out for a run's writes: it fences each, and tells the ledger and the scheduler what came of it. */
export class Writer {
  readonly #setup: WriterSetup;

  constructor(setup: WriterSetup) {
    this.#setup = setup;
  }

  async write<R extends KubeObject | undefined, O extends WriteOptions>(
    aim: Aim,
    options: O,
    send: (options: O) => Promise<R>,
  ): Promise<R> {
    const { ledger, signal, fieldManager, writing } = this.#setup;
    this.#setup.guard();
    const scope = new Scope(signal, options.signal);
    let sent = false;
    const guard: RequestOptions['guard'] = () => {
      this.#setup.guard();
      options.guard?.();
      sent = true;
    };
    const ended = writing();
    let written: Written | undefined;
    try {
      const answer = await send({
        ...options,
        ...(!aim.deletes && { fieldManager: options.fieldManager ?? fieldManager }),
        signal: scope.signal,
        guard,
      });
      if (options.dryRun) return answer;
      const write = resultOf(aim, answer);
      const shown = ledger.record(write);
      const uid = answer?.metadata.uid ?? aim.uid;
      const resourceVersion = write.result === 'stored' ? write.object.metadata.resourceVersion : undefined;
      if (uid) written = { uid, resourceVersion, statusOnly: options.subresource === 'status', shown };
      return answer;
    } catch (error) {
      if (sent && !options.dryRun && leavesDoubt(error)) void ledger.record({ ...aim, result: 'unknown' });
      throw error;
    } finally {
      scope.dispose();
      ended(written);
    }
  }
}

function resultOf({ resource, target, uid, deletes }: Aim, answer: KubeObject | undefined): Write {
  if (!answer) return { resource, target, result: 'deleted', uid };
  // A subresource such as `scale` answers with another kind, without the object's labels.
  if (answer.kind !== resource.kind) return { resource, target, result: 'unknown' };
  const { metadata } = answer;
  const gone = metadata.deletionTimestamp ? !isHeld(resource, answer) : deletes;
  const named = { resource, target: { namespace: metadata.namespace, name: metadata.name } };
  return gone ? { ...named, result: 'deleted', uid: metadata.uid } : { ...named, result: 'stored', object: answer };
}

/** The write that lets a terminating object go is answered with a state that was never stored. */
function isHeld(
  resource: Resource,
  object: KubeObject & { readonly spec?: { readonly finalizers?: unknown[] } },
): boolean {
  const { finalizers, deletionGracePeriodSeconds } = object.metadata;
  const isNamespace = resource.group === '' && resource.plural === 'namespaces';
  return Boolean(finalizers?.length || deletionGracePeriodSeconds || (isNamespace && object.spec?.finalizers?.length));
}

/** Whether the write may have happened all the same. */
function leavesDoubt(error: unknown): boolean {
  if (error instanceof ConnectionError) return error.sent;
  return !(error instanceof ApiError) || error.code >= 500;
}
