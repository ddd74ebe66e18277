import type { KubeObject } from '../api/object.ts';
import type { Kube } from '../client/client.ts';
import type { Logger } from '../core/logger.ts';
import type { Departures } from './departures.ts';
import type { Cause } from './transition.ts';

/** Something that asks for a controller's keys to run, such as an informer. It is started anew for each term. */
export interface TriggerSource {
  /** Returns a function that stops it. */
  start(sink: TriggerSink): () => void;
}

/** What a running controller offers its sources. */
export interface TriggerSink {
  readonly controller: string;
  readonly kube: Kube;
  readonly logger: Logger;
  readonly departures: Departures;
  /** Asks for a run. `object` is the state that a watch event shows, by which the key's own writes are recognised. */
  note(key: string, cause: Cause, object?: KubeObject): void;
  report(error: Error): void;
  /**
   * Calls `listener` when this process has gained keys from another. It should note all that it would at a start, on the
   * sink that it is given, which takes only those keys. Returns a function that stops that.
   */
  onGain(listener: (gained: TriggerSink) => void): () => void;
}
