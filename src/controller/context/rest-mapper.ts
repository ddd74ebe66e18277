import type { KubeObject } from '../../api/object.ts';
import type { Resource } from '../../api/resource.ts';
import type { Kube } from '../../client/client.ts';
import { UsageError } from '../../core/errors.ts';
import { groupOf } from './ownership.ts';

/** Finds the resource for an `apiVersion` and a `kind`: among those at hand, or else once from the server. */
export class RestMapper {
  readonly #kube: Kube;
  readonly #atHand: () => readonly Resource[];
  readonly #discovered: Resource[] = [];

  constructor(kube: Kube, atHand: () => readonly Resource[]) {
    this.#kube = kube;
    this.#atHand = atHand;
  }

  async of({ apiVersion, kind }: Partial<KubeObject>, signal: AbortSignal): Promise<Resource> {
    if (!(apiVersion && kind)) {
      throw new UsageError('the object needs its apiVersion and kind, or name the resource: apply(ConfigMap, object)');
    }
    const fits = (resource: Resource): boolean => resource.apiVersion === apiVersion && resource.kind === kind;
    const known = this.#atHand().find(fits) ?? this.#discovered.find(fits);
    if (known) return known;
    const found = await this.#kube.resolve(`${kind}.${apiVersion.split('/').at(-1)}.${groupOf(apiVersion)}`, {
      signal,
    });
    if (!fits(found)) throw new UsageError(`the server has no kind ${kind} in ${apiVersion}`);
    this.#discovered.push(found);
    return found;
  }
}
