import { type Informer, type InformerFactory, type Kube, keyOf, type RequestOptions } from '../../index.ts';
import { isNewer, PodProtector, type PodProtectorStatus } from '../model/protector.ts';
import { type ProtectorEvents, ProtectorIndex } from '../protector-index.ts';
import { readObject } from '../read-object.ts';

/** Protectors by key and by the pods that they guard. It reads its own writes, however far the watch lags. */
export class ProtectorCache {
  readonly informer: Informer<PodProtector>;
  readonly index: ProtectorIndex;
  readonly #core: Kube;
  /** Versions that came in an answer, until the watch has brought them too. */
  readonly #newer = new Map<string, PodProtector>();

  constructor(core: Kube, factory: InformerFactory, onInvalid: ProtectorEvents['onInvalid']) {
    this.#core = core;
    this.informer = factory.informer(PodProtector);
    this.index = new ProtectorIndex({
      selectorOf: (spec) => spec.selector,
      onInvalid,
      onChange: (protector, what) => {
        const key = keyOf(protector);
        const newer = this.#newer.get(key);
        if (newer && (what === 'gone' || !isNewer(newer, protector))) this.#newer.delete(key);
      },
    });
    this.index.follow(this.informer);
    // Versions may start again from an earlier one, as after an etcd restore.
    this.informer.onFreshness(() => this.#newer.clear());
  }

  /** The newest known version of a protector. */
  get(key: string): PodProtector | undefined {
    return this.#newer.get(key) ?? this.informer.get(key);
  }

  /** A consistent read. */
  async read(key: string, options: RequestOptions): Promise<PodProtector | undefined> {
    const protector = await readObject(this.#core, PodProtector, key, options);
    return protector && this.#remember(protector);
  }

  /** Rejects with a ConflictError unless `protector` is still the current version. */
  async writeStatus(protector: PodProtector, status: PodProtectorStatus, options: RequestOptions): Promise<void> {
    const changed = { ...protector, status };
    this.#remember(await this.#core.update(PodProtector, changed, { ...options, subresource: 'status' }));
  }

  #remember(protector: PodProtector): PodProtector {
    const cached = this.informer.get(protector);
    if (cached && isNewer(protector, cached)) this.#newer.set(keyOf(protector), protector);
    return protector;
  }
}
