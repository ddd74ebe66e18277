import type { Node, Pod, VolumeAttachment } from '../api/builtins.ts';
import type { KubeObject } from '../api/object.ts';
import type { InformerOptions } from '../cache/options.ts';

/** `true` watches every object of the kind. Options narrow that, or add indexes. */
type Kind<T extends KubeObject> = boolean | InformerOptions<T, string> | undefined;

export interface ClusterViewOptions {
  readonly nodes?: Kind<Node>;
  readonly pods?: Kind<Pod>;
  readonly volumeAttachments?: Kind<VolumeAttachment>;
  /** Replay the caches to their subscribers this often. Default: never. */
  readonly resyncMs?: number | undefined;
  /** How long `start` waits for the caches. Default: until a first list has got no further for 30 s. */
  readonly syncTimeoutMs?: number | undefined;
  /** While volume attachments are unavailable, try again this often. Default: 10 s. */
  readonly recheckMs?: number | undefined;
  /** Hears what handlers and indexers throw. Default: the client's logger, or a process warning. */
  readonly onError?: ((error: Error) => void) | undefined;
}
