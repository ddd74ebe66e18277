// Reads an AdmissionReview. Every field that a decision uses is checked here, and nothing else is kept.
import { HttpError } from '../../server/http-error.ts';
import type { CountedPod } from '../model/health.ts';

type Annotations = Readonly<Record<string, string>>;

export type ReviewedPod = CountedPod & { readonly metadata: { readonly annotations?: Annotations | undefined } };

export interface Eviction {
  readonly namespace: string;
  readonly name: string;
  readonly annotations: Annotations;
  /** The UID in its preconditions. */
  readonly uid: string | undefined;
}

export type Review = {
  readonly apiVersion: string;
  readonly uid: string;
  readonly user: string;
  readonly dryRun: boolean;
} & (
  | { readonly cause: 'DeletePod'; readonly pod: ReviewedPod }
  | { readonly cause: 'EvictPod'; readonly eviction: Eviction }
  | { readonly cause: 'Unknown' }
);

const VERSIONS = ['admission.k8s.io/v1', 'admission.k8s.io/v1beta1'];
/** Names and UIDs are stored in a protector's status, where a comma separates UIDs, so they must not contain one. */
const IDENTIFIER = /^[^\s,/%\p{C}]{1,253}$/u;

function malformed(message: string): never {
  throw new HttpError(400, 'MalformedReview', message);
}

/** A value of unknown shape, with the path that leads to it. Null reads as absent, as it does in Go. */
class Field {
  readonly #value: unknown;
  readonly #path: string;

  constructor(value: unknown, path: string) {
    this.#value = value ?? undefined;
    this.#path = path;
  }

  at(name: string): Field {
    return new Field(this.#record()[name], this.#path ? `${this.#path}.${name}` : name);
  }

  get text(): string | undefined {
    return this.#value === undefined || typeof this.#value === 'string' ? this.#value : this.#refuse('a string');
  }

  get identifier(): string {
    const { text = '' } = this;
    return IDENTIFIER.test(text) ? text : this.#refuse('a name or UID');
  }

  get flag(): boolean {
    return this.#value === undefined || typeof this.#value === 'boolean' ? !!this.#value : this.#refuse('a boolean');
  }

  get items(): Field[] {
    const items = this.#value ?? [];
    return Array.isArray(items) ? items.map((item) => new Field(item, `${this.#path}[]`)) : this.#refuse('a list');
  }

  get strings(): Annotations {
    const record = this.#record();
    const valid = Object.values(record).every((value) => typeof value === 'string');
    return valid ? (record as Annotations) : this.#refuse('a map of strings');
  }

  #record(): Record<string, unknown> {
    const record = this.#value ?? {};
    const valid = typeof record === 'object' && !Array.isArray(record);
    return valid ? (record as Record<string, unknown>) : this.#refuse('an object');
  }

  #refuse(what: string): never {
    return malformed(`${this.#path || 'the body'} must be ${what}`);
  }
}

/** Throws an HttpError for anything but an AdmissionReview with a request. */
export function parseReview(body: string): Review {
  const root = new Field(parseJson(body), '');
  const apiVersion = root.at('apiVersion').text ?? '';
  if (root.at('kind').text !== 'AdmissionReview' || !VERSIONS.includes(apiVersion)) {
    malformed(`the body must be an AdmissionReview of ${VERSIONS[0]}`);
  }
  const request = root.at('request');
  const review = {
    apiVersion,
    uid: request.at('uid').identifier,
    user: request.at('userInfo').at('username').text ?? '',
    dryRun: request.at('dryRun').flag,
    cause: 'Unknown',
  } as const;
  const operation = request.at('operation').identifier;
  const resource = request.at('resource');
  if (resource.at('resource').identifier !== 'pods' || resource.at('group').text) return review;
  const subResource = request.at('subResource').text;
  if (operation === 'DELETE' && !subResource) {
    // When a collection is deleted, the request names no pod, so the name is taken from the old object.
    const dryRun = review.dryRun || isDryRun(request.at('options'));
    return { ...review, dryRun, cause: 'DeletePod', pod: podOf(request.at('oldObject')) };
  }
  if (operation !== 'CREATE' || subResource !== 'eviction') return review;
  const options = request.at('object').at('deleteOptions');
  const eviction = {
    namespace: request.at('namespace').identifier,
    name: request.at('name').identifier,
    annotations: request.at('object').at('metadata').at('annotations').strings,
    uid: options.at('preconditions').at('uid').text,
  };
  // `kubectl drain --dry-run=server` sets `dryRun` only in the Eviction's options; the request's own flag stays false.
  return { ...review, dryRun: review.dryRun || isDryRun(options), cause: 'EvictPod', eviction };
}

function parseJson(body: string): unknown {
  try {
    return JSON.parse(body);
  } catch {
    return malformed('the body is not JSON'); // The parser's message would quote it.
  }
}

const isDryRun = (options: Field): boolean => options.at('dryRun').items.length > 0;

function podOf(pod: Field): ReviewedPod {
  const metadata = pod.at('metadata');
  const status = pod.at('status');
  return {
    metadata: {
      name: metadata.at('name').identifier,
      namespace: metadata.at('namespace').identifier,
      uid: metadata.at('uid').identifier,
      labels: metadata.at('labels').strings,
      annotations: metadata.at('annotations').strings,
      deletionTimestamp: metadata.at('deletionTimestamp').text,
    },
    spec: { nodeName: pod.at('spec').at('nodeName').text },
    status: {
      phase: status.at('phase').text,
      conditions: status.at('conditions').items.map((condition) => ({
        type: condition.at('type').text ?? '',
        status: condition.at('status').text ?? '',
        lastTransitionTime: condition.at('lastTransitionTime').text,
      })),
    },
  };
}
