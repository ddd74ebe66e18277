import { VolumeAttachment } from '../api/builtins.ts';
import { denied } from '../client/access-review.ts';
import type { Kube } from '../client/client.ts';
import { ForbiddenError } from '../client/errors.ts';
import { sleep } from '../core/abort.ts';
import { KinformError, toError } from '../core/errors.ts';
import type { VolumeAttachmentView } from './views.ts';

const VERBS = ['get', 'list', 'watch'];

/** Why a cluster view runs without volume attachments. */
export class VolumeAttachmentsError extends KinformError {
  /** The verbs that RBAC does not grant. Empty if the trouble is another: see `cause`. */
  readonly missingVerbs: readonly string[];

  constructor(missingVerbs: readonly string[], cause?: Error) {
    const verbs = missingVerbs.map((verb) => `"${verb}"`).join(', ');
    const why = verbs ? `add ${verbs} on volumeattachments.storage.k8s.io to a ClusterRole` : cause?.message;
    super(`volume attachments are unavailable: ${why}`, cause && { cause });
    this.missingVerbs = missingVerbs;
  }
}

export interface AttachmentsOptions {
  readonly syncTimeoutMs: number;
  readonly recheckMs: number;
  readonly stopped: AbortSignal;
  /** Makes a view whose informer runs. */
  open(): VolumeAttachmentView;
}

/** Brings the optional cache up as soon as RBAC and the server allow, and until then says why it is missing. */
export class Attachments {
  view: VolumeAttachmentView | undefined;
  error: VolumeAttachmentsError | undefined;
  readonly #kube: Kube;
  readonly #options: AttachmentsOptions;
  #opened: VolumeAttachmentView | undefined;
  #firstTry: Promise<void> | undefined;

  constructor(kube: Kube, options: AttachmentsOptions) {
    this.#kube = kube;
    this.#options = options;
  }

  /** Resolves after the first try, whatever came of it. */
  start(): Promise<void> {
    this.#firstTry ??= this.#try().then(() => {
      // It rejects only when the view stops.
      this.#keepTrying().catch(() => {});
    });
    return this.#firstTry;
  }

  async #keepTrying(): Promise<void> {
    while (!this.view) {
      await sleep(this.#kube.clock, this.#options.recheckMs, this.#options.stopped);
      await this.#try();
    }
  }

  async #try(): Promise<void> {
    const { syncTimeoutMs: timeoutMs, stopped: signal, open } = this.#options;
    const { clock } = this.#kube;
    const deadline = clock.monotonic() + timeoutMs;
    try {
      const accesses = VERBS.map((verb) => ({ verb, resource: VolumeAttachment }));
      const missing = (await denied(this.#kube, accesses, { signal, timeoutMs })).map(({ verb }) => verb);
      if (missing.length > 0) return await this.#refused(missing);
      // An informer that was too slow last time has gone on, and need not start over.
      this.#opened ??= open();
      await this.#opened.informer.synced({ signal, timeoutMs: Math.max(0, deadline - clock.monotonic()) });
      this.view = this.#opened;
      this.error = undefined;
    } catch (cause) {
      if (signal.aborted) return;
      const verb = cause instanceof ForbiddenError ? cause.action.verb : '';
      if (VERBS.includes(verb)) await this.#refused([verb], toError(cause));
      else this.#fail(new VolumeAttachmentsError([], toError(cause)));
    }
  }

  async #refused(verbs: readonly string[], cause?: Error): Promise<void> {
    const opened = this.#opened;
    this.#opened = undefined;
    this.#fail(new VolumeAttachmentsError(verbs, cause));
    await opened?.informer.stop();
  }

  #fail(error: VolumeAttachmentsError): void {
    if (error.message !== this.error?.message) this.#kube.logger.warn({ err: error }, error.message);
    this.error = error;
  }
}
