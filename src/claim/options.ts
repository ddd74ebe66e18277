import type { KubeObject } from '../api/object.ts';
import type { WaitOptions } from '../cache/types.ts';
import { UsageError } from '../core/errors.ts';
import { checkDuration } from '../core/numbers.ts';
import { checkKnown } from '../core/options.ts';
import { checkLabel, parseSelector, type Selector } from '../labels/index.ts';
import { annotationKey } from './record.ts';

export interface PoolOptions<T extends KubeObject> {
  /** One namespace or several. Absent means all. */
  readonly namespace?: string | readonly string[] | undefined;
  /** Which objects belong to the pool. Absent means all. */
  readonly selector?: Selector | undefined;
  readonly fieldSelector?: string | undefined;
  /** An object is free while it lacks this label. A claim sets it to the owner. */
  readonly label: string;
  /** Which free objects may be taken, such as the Ready ones. It must depend on the object alone. */
  readonly eligible?: ((object: T) => unknown) | undefined;
  /** Renew claims, and let others take one that has not been renewed for this long. Default: claims never expire. */
  readonly ttlMs?: number | undefined;
  /**
   * Receives errors that no call can reject with, such as a throw from `eligible`. Default: the client's logger, or
   * else a process warning.
   */
  readonly onError?: ((error: Error) => void) | undefined;
}

export interface ClaimOptions extends WaitOptions {
  /**
   * Names the claim, such as by the UID of what it is for. Calls with one key get one object between them, across
   * retries, restarts and processes, until the claim ends. It is stored on the object as it is.
   */
  readonly key?: string | undefined;
}

const MAX_KEY_LENGTH = 1024;
const KEYS = ['namespace', 'selector', 'fieldSelector', 'label', 'eligible', 'ttlMs', 'onError'];
export const MIN_TTL_MS = 1000;
export const MAX_TTL_MS = 365 * 86_400_000;

export function checkPoolOptions<T extends KubeObject>(options: PoolOptions<T>): void {
  checkKnown('a pool', options, KEYS);
  const { label, selector = '', eligible, ttlMs } = options;
  checkLabel(label);
  if (annotationKey(label).indexOf('/') > 253) {
    throw new UsageError(`the prefix of the label "${label}" is too long for the name of the claim's annotation`);
  }
  if (eligible !== undefined && typeof eligible !== 'function') throw new UsageError('eligible must be a function');
  if (ttlMs === undefined) return;
  checkDuration('ttlMs', ttlMs, MIN_TTL_MS, MAX_TTL_MS);
  if (parseSelector(selector).some(({ key }) => key === label)) {
    throw new UsageError(`with ttlMs the selector must not name "${label}": the pool has to see claims to expire them`);
  }
}

export function checkKey(key: unknown): void {
  if (typeof key !== 'string' || key === '') throw new UsageError("a claim's key must be a string that is not empty");
  if (key.length > MAX_KEY_LENGTH) {
    throw new UsageError(`a claim's key may have ${MAX_KEY_LENGTH} characters, and this one has ${key.length}`);
  }
}
