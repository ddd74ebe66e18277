import { Node, Pod, VolumeAttachment } from '../api/builtins.ts';
import type { KubeObject } from '../api/object.ts';
import { InformerFactory } from '../cache/factory.ts';
import type { Informer, WaitOptions } from '../cache/types.ts';
import type { Kube } from '../client/client.ts';
import { abortable, onAbort } from '../core/abort.ts';
import { StoppedError, UsageError } from '../core/errors.ts';
import { checkDuration } from '../core/numbers.ts';
import { checkKnown } from '../core/options.ts';
import { Attachments, type VolumeAttachmentsError } from './attachments.ts';
import type { ClusterViewOptions } from './options.ts';
import { NodeView, PodView, VolumeAttachmentView } from './views.ts';

const SYNC_MS = 30_000;
const KEYS = ['nodes', 'pods', 'volumeAttachments', 'resyncMs', 'syncTimeoutMs', 'recheckMs', 'onError'];

/** Caches of nodes, pods and volume attachments, each opt-in, with one lifecycle. */
export class ClusterView {
  /** The factory underneath. Informers that you add to it share its watches, and start and stop with the view. */
  readonly factory: InformerFactory;
  readonly #kube: Kube;
  readonly #nodes: NodeView | undefined;
  readonly #pods: PodView | undefined;
  readonly #attachments: Attachments | undefined;
  readonly #syncTimeoutMs: number | undefined;
  readonly #lifetime = new AbortController();
  #unlisten: (() => void) | undefined;
  /** The informers that the first `start` found. */
  #required: readonly Informer<KubeObject>[] | undefined;

  constructor(kube: Kube, options: ClusterViewOptions) {
    checkKnown('a cluster view', options, KEYS);
    const { nodes, pods, volumeAttachments, resyncMs, onError } = options;
    const syncTimeoutMs = checkDuration('syncTimeoutMs', options.syncTimeoutMs ?? SYNC_MS, 1);
    const recheckMs = checkDuration('recheckMs', options.recheckMs ?? 10_000, 1);
    this.#kube = kube;
    this.#syncTimeoutMs = options.syncTimeoutMs;
    this.factory = new InformerFactory(kube, { resyncMs, onError });
    if (nodes) this.#nodes = new NodeView(this.factory.informer(Node, optionsOf(nodes)));
    if (pods) this.#pods = new PodView(this.factory.informer(Pod, optionsOf(pods)), kube.clock);
    if (!volumeAttachments) return;
    const open = (factory = this.factory): VolumeAttachmentView =>
      new VolumeAttachmentView(factory.informer(VolumeAttachment, optionsOf(volumeAttachments)), kube.clock);
    // The real informer is made only once RBAC allows. One that never starts refuses bad options now.
    open(new InformerFactory(kube));
    this.#attachments = new Attachments(kube, { syncTimeoutMs, recheckMs, stopped: this.#lifetime.signal, open });
  }

  get nodes(): NodeView {
    return this.#nodes ?? notWatched('nodes');
  }

  get pods(): PodView {
    return this.#pods ?? notWatched('pods');
  }

  /** Undefined unless they were asked for and have synced. `volumeAttachmentsError` says why they have not. */
  get volumeAttachments(): VolumeAttachmentView | undefined {
    return this.#attachments?.view;
  }

  get volumeAttachmentsError(): VolumeAttachmentsError | undefined {
    return this.#attachments?.error;
  }

  /**
   * Resolves once the caches are synced. If nodes or pods cannot sync it rejects with the cause, and they keep trying
   * until `stop`. Volume attachments never fail it.
   */
  async start({ signal }: Pick<WaitOptions, 'signal'> = {}): Promise<void> {
    this.#lifetime.signal.throwIfAborted();
    signal?.throwIfAborted();
    this.#unlisten ??= onAbort(this.#kube.closed, () => void this.stop());
    // A later call must not wait on the attachments' informer, which may have joined the factory by then.
    const synced = this.#required
      ? Promise.all(
          this.#required.map((informer) => informer.synced({ signal, timeoutMs: this.#syncTimeoutMs ?? SYNC_MS })),
        )
      : this.factory.startUnlessStalled({ signal, timeoutMs: this.#syncTimeoutMs }, SYNC_MS);
    this.#required ??= this.factory.informers;
    await abortable(Promise.all([synced, this.#attachments?.start()]), signal);
    this.#lifetime.signal.throwIfAborted();
  }

  /** Ends every watch and rejects every wait. A stopped view cannot start again. */
  async stop(): Promise<void> {
    this.#unlisten?.();
    this.#lifetime.abort(new StoppedError('the cluster view has stopped'));
    await this.factory.stop();
  }
}

function optionsOf<Options>(kind: true | Options): Options | undefined {
  if (kind === true) return undefined;
  // An object cached without its node's name would pass for one that has left the node.
  const shape = ['select', 'metadataOnly', 'transform'].find((key) => (kind as Record<string, unknown>)[key]);
  if (shape) throw new UsageError(`a cluster view holds whole objects; for "${shape}", add an informer to its factory`);
  return kind;
}

function notWatched(kind: string): never {
  throw new UsageError(`this cluster view does not watch ${kind}; create it with { ${kind}: true }`);
}
