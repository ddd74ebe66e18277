// Lets the caller of some work vet its reads of informers, however deep in user code they happen.

import { AsyncLocalStorage } from 'node:async_hooks';
import type { KubeObject } from '../api/object.ts';
import type { Selector } from '../labels/index.ts';
import type { Informer } from './types.ts';

/** A part of a cache that may lack a change, until a consistent read confirms it. */
export interface Unconfirmed {
  /** Undefined for all the namespaces of a watch. */
  readonly namespace: string | undefined;
  /** The name that a write of unknown outcome was aimed at. Undefined for all objects, after a change of leader. */
  readonly name: string | undefined;
  /** Which keys' runs must wait for it. Undefined for all. */
  readonly concerns?: ((key: string) => boolean) | undefined;
  /** One that began later has a higher number. */
  readonly sequence: number;
  /** Resolves once the part is confirmed, or is no longer watched. It never rejects. */
  readonly confirmed: Promise<void>;
  /** Says what is missing and why, for an error message. */
  describe(): string;
}

/** One question put to a cache. Without a namespace, it is about every namespace, or about a cluster-scoped object. */
export type Read = { readonly namespace?: string | undefined } & (
  | { readonly type: 'get'; readonly name: string }
  | { readonly type: 'list'; readonly selector?: Selector | undefined }
  | { readonly type: 'index'; readonly index: string; readonly value: string }
);

/** Hears each read before it is made, with the unconfirmed parts that it touches. A throw fails the read. */
export type ReadCheck = (touched: readonly Unconfirmed[], informer: Informer<KubeObject, string>, read: Read) => void;

/** A promise or timer that outlives the work keeps the store alive, so the store lets go of the check and all it holds. */
const storage = new AsyncLocalStorage<{ check: ReadCheck | undefined }>();
let active = 0;

export async function withReadCheck<T>(check: ReadCheck, work: () => Promise<T>): Promise<T> {
  const store: { check: ReadCheck | undefined } = { check };
  active++;
  try {
    return await storage.run(store, work);
  } finally {
    store.check = undefined;
    // Before Node 24, an enabled storage slows every promise in the process.
    if (--active === 0) storage.disable();
  }
}

export function currentReadCheck(): ReadCheck | undefined {
  return active > 0 ? storage.getStore()?.check : undefined;
}
