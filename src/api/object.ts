import type { ObjectMeta } from './generated/meta.ts';

/** Metadata as the server returns it: every stored object has these three fields. */
export interface StoredMeta extends ObjectMeta {
  readonly name: string;
  readonly uid: string;
  readonly resourceVersion: string;
}

/** The least that an object from the server has. Extend it for a custom resource. */
export interface KubeObject {
  readonly apiVersion?: string;
  readonly kind?: string;
  readonly metadata: StoredMeta;
}

/** An object still to be created: the server fills in its identity. */
export type Draft<T extends KubeObject> = Omit<T, 'metadata'> & { readonly metadata: ObjectMeta };

/** A `Draft` that may have `creationTimestamp: null`, as the manifests that kubectl and other Go programs print do. */
export type DraftInput<T extends KubeObject> = Omit<T, 'metadata'> & {
  readonly metadata: Omit<ObjectMeta, 'creationTimestamp'> & { readonly creationTimestamp?: string | null };
};

/** Any part of `T`, for a patch or an apply. `null` removes a field in a merge patch. */
export type Patch<T> = T extends readonly (infer Item)[]
  ? readonly Patch<Item>[]
  : T extends object
    ? { readonly [K in keyof T]?: Patch<T[K]> | null }
    : T;
