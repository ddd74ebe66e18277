// The declared conversions, and the way from any version of a kind to any other.

import type { ObjectMeta } from '../api/generated/meta.ts';
import { checkResource, qualifiedName, type Resource, sameResource } from '../api/resource.ts';
import { UsageError } from '../core/errors.ts';
import { checkFunction, checkKnown } from '../core/options.ts';
import { isDefined } from '../crd/define.ts';

/** An object under conversion, which may lack any field. */
export interface Convertible {
  readonly apiVersion?: string;
  readonly kind?: string;
  readonly metadata?: ObjectMeta;
  readonly spec?: unknown;
  readonly status?: unknown;
}

interface Step {
  readonly from: Resource;
  readonly to: Resource;
  readonly convert: (object: Convertible) => unknown;
}

export const CONVERSION_PATH = '/convert';

export class Conversions {
  readonly #steps: Step[] = [];

  /** Every version that takes part in a conversion, perhaps more than once. */
  get resources(): Resource[] {
    return this.#steps.map(({ from }) => from);
  }

  /** The names of the CRDs that have conversions. */
  get crdNames(): string[] {
    return [...new Set(this.resources.map(qualifiedName))];
  }

  add(older: Resource, newer: Resource, converters: { readonly up: unknown; readonly down: unknown }): void {
    for (const resource of [older, newer]) checkResource(resource);
    checkKnown('a conversion', converters, ['up', 'down']);
    if (!sameResource(older, newer) || older.kind !== newer.kind || older.version === newer.version) {
      throw new UsageError(
        `a conversion takes two versions of one kind, not ${older.apiVersion} ${older.kind} and ${newer.apiVersion} ${newer.kind}`,
      );
    }
    if (this.route(older.kind, older.apiVersion, newer.apiVersion)) {
      throw new UsageError(`${older.kind} can already be converted between ${older.version} and ${newer.version}`);
    }
    const [up, down] = (['up', 'down'] as const).map(
      (name) => checkFunction(`a conversion's ${name}`, converters[name]) as Step['convert'],
    ) as [Step['convert'], Step['convert']];
    this.#steps.push({ from: older, to: newer, convert: up }, { from: newer, to: older, convert: down });
  }

  /** The steps between two `apiVersion`s. `add` refuses a second way, so there is at most one. */
  route(kind: string | undefined, from: string | undefined, to: string, cameFrom?: string): Step[] | undefined {
    if (from === to) return [];
    for (const step of this.#steps) {
      if (step.from.kind !== kind || step.from.apiVersion !== from || step.to.apiVersion === cameFrom) continue;
      const rest = this.route(kind, step.to.apiVersion, to, from);
      if (rest) return [step, ...rest];
    }
    return undefined;
  }

  async convert(object: Convertible, apiVersion: string): Promise<Convertible> {
    const steps = this.route(object.kind, object.apiVersion, apiVersion);
    if (!steps) throw new UsageError('no conversion between these versions is declared');
    let converted = object;
    for (const step of steps) converted = await take(step, converted);
    return converted;
  }
}

async function take({ convert, to }: Step, object: Convertible): Promise<Convertible> {
  const { metadata = {}, status } = object;
  const result = (await convert({ ...object, metadata })) as Convertible | null;
  if (typeof result !== 'object' || result === null) throw new UsageError('a conversion must return an object');
  // The server checks no schema after a conversion, and would store the object without its spec.
  if (isDefined(to) && object.spec !== undefined && result.spec === undefined) {
    throw new UsageError('the result has no spec; return { spec }');
  }
  // The server lets a conversion change no other metadata.
  const { labels = metadata.labels, annotations = metadata.annotations } = result.metadata ?? {};
  return {
    ...result,
    status: result.status === undefined ? status : result.status,
    apiVersion: to.apiVersion,
    kind: to.kind,
    metadata: { ...metadata, labels, annotations },
  };
}
