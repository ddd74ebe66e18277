// Reads an AdmissionReview. Every field that a decision uses is checked here, and nothing else is kept.
import type { ReviewField } from '../../index.ts';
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
  readonly user: string;
  readonly dryRun: boolean;
} & (
  | { readonly cause: 'DeletePod'; readonly pod: ReviewedPod }
  | { readonly cause: 'EvictPod'; readonly eviction: Eviction }
  | { readonly cause: 'Unknown' }
);

/** Throws an HttpError for a field of the wrong type. */
export function readReview(request: ReviewField): Review {
  const review = {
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

const isDryRun = (options: ReviewField): boolean => options.at('dryRun').items.length > 0;

function podOf(pod: ReviewField): ReviewedPod {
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
