import type { ObjectMeta } from '../api/generated/meta.ts';
import type { Draft, KubeObject } from '../api/object.ts';

export type Operation = 'CREATE' | 'UPDATE' | 'DELETE' | 'CONNECT';

/** Who made a request. */
export interface AdmissionUser {
  readonly username: string;
  readonly uid: string | undefined;
  readonly groups: readonly string[];
  readonly extra: Readonly<Record<string, readonly string[]>>;
}

/** The request that a webhook is asked about. */
export interface AdmissionRequest<T extends KubeObject = KubeObject> {
  /** Identifies this review. */
  readonly uid: string;
  readonly operation: Operation;
  /** Undefined while the server has yet to generate it, and when a collection is deleted. */
  readonly name: string | undefined;
  readonly namespace: string | undefined;
  readonly subresource: string | undefined;
  /** The stored object, on `UPDATE` and `DELETE`. */
  readonly oldObject: T | undefined;
  readonly user: AdmissionUser;
  /** Nothing will be stored, so the webhook must change nothing either. */
  readonly dryRun: boolean;
  /** Aborts when the function's time is up. */
  readonly signal: AbortSignal;
  /** Shows the caller a warning, whether the request is allowed or denied. */
  warn(message: string): void;
}

/** `T`, with no read-only field at any depth. */
export type Mutable<T> = T extends object ? { -readonly [K in keyof T]: Mutable<T[K]> } : T;

/** Returns the whole object as it should be. It may also change its argument, which is a copy, and return nothing. */
export type Mutator<T extends KubeObject> = (
  object: Mutable<Draft<T>>,
  request: AdmissionRequest<T>,
  // biome-ignore lint/suspicious/noConfusingVoidType: a function with no return statement must fit
) => Draft<T> | void | Promise<Draft<T> | void>;

/** Throws `AdmissionDenied` to deny. On `DELETE`, `object` is the one being deleted. */
export type Validator<T extends KubeObject> = (object: Draft<T>, request: AdmissionRequest<T>) => void | Promise<void>;

/** `T`, in which any field at any depth may be undefined. */
export type Sparse<T> = T extends object ? { readonly [K in keyof T]: Sparse<T[K]> | undefined } : T;

/**
 * Gives the content of an object in another version. The manager sets `apiVersion` and `kind`, and keeps the status,
 * labels and annotations unless the result has its own. During a server-side apply, the API server also converts
 * copies from which it has removed fields, required ones included, so any field may be undefined.
 */
export type Converter<From extends KubeObject, To extends KubeObject> = (
  object: Sparse<Omit<From, 'metadata'>> & { readonly metadata: ObjectMeta },
) => Converted<To> | Promise<Converted<To>>;

export type Converted<To extends KubeObject> = Sparse<Omit<To, 'metadata'>> & { readonly metadata?: ObjectMeta };

export interface Converters<Old extends KubeObject, New extends KubeObject> {
  readonly up: Converter<Old, New>;
  readonly down: Converter<New, Old>;
}
