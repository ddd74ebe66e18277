import type { KubeObject, StoredMeta } from './object.ts';

/** What every selection keeps. */
type Identity = Pick<StoredMeta, 'name' | 'namespace' | 'uid' | 'resourceVersion'>;

/** A path goes through an array to each of its items, and ends at a map. */
type Paths<T, Depth extends readonly unknown[]> = T extends readonly (infer Item)[]
  ? Paths<Item, Depth>
  : T extends object
    ? string extends keyof T
      ? never
      : Depth['length'] extends 4
        ? string
        : { [K in keyof T & string]-?: K | `${K}.${Paths<T[K], [...Depth, K]>}` }[keyof T & string]
    : never;

type Head<P> = P extends `${infer First}.${string}` ? First : P;
type Tail<P, K> = P extends `${K & string}.${infer Rest}` ? Rest : never;

type Project<T, P> = T extends readonly (infer Item)[]
  ? readonly Project<Item, P>[]
  : T extends object
    ? { readonly [K in keyof T as K & Head<P>]: K extends P ? T[K] : Project<T[K], Tail<P, K>> }
    : T;

/**
 * A dotted path of fields, such as `spec.nodeName` or `spec.containers.image`. It goes through an array to each item.
 * A map such as `metadata.labels` is kept whole. The compiler checks the first four fields of a path.
 */
export type SelectPath<T> = Paths<Omit<T, 'apiVersion' | 'kind'>, []>;

/** `T` cut down to the paths `P`, its name, namespace, UID and resourceVersion. */
export type Selected<T extends KubeObject, P extends string> = Project<T, P> & { readonly metadata: Identity };

/** `T` as a metadata-only informer or list holds it. */
export type MetadataOnly<T extends KubeObject> = { readonly metadata: T['metadata'] };
