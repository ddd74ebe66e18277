// Turns a decision into an AdmissionReview response, with the message and status code that clients act on.
import type { Verdict } from '../model/admission.ts';
import type { HealthCriterion } from '../model/health.ts';
import { AUDIT_ANNOTATIONS } from '../model/names.ts';
import type { ReviewStatus } from './options.ts';
import type { Review } from './review.ts';

export interface Refusal {
  readonly code: 409 | 429 | 503;
  readonly message: string;
  /** The name of the protector that refuses, if it is known. */
  readonly protector?: string | undefined;
}

export interface Decision {
  readonly status: ReviewStatus;
  readonly refusal?: Refusal;
  /** The deletion goes ahead even if it is refused. */
  readonly forced: boolean;
  readonly warnings: readonly string[];
}

/**
 * client-go retries up to ten times in one call and waits this long each time, so a longer wait would stall its caller.
 */
const RETRY_AFTER_SECONDS = 1;

const REASONS = { 409: 'Conflict', 429: 'TooManyRequests', 503: 'ServiceUnavailable' } as const;

export function refusalOf(key: string, verdict: Verdict, criterion: HealthCriterion): Refusal {
  const { outcome, count, reserved, minAvailable, maxConcurrentLag } = verdict;
  const numbers = `${count} ${criterion.toLowerCase()}, ${reserved} reserved for deletion, minAvailable ${minAvailable}`;
  const [why, when] = {
    'quota-reserved': ['has its spare pods reserved', 'once those deletions are counted'],
    'lag-limit': [`has reached maxConcurrentLag ${maxConcurrentLag}`, 'once those deletions are counted'],
    recounting: ['has changed', 'once every cell has counted again'],
  }[outcome as string] ?? ['has no pod to spare', `once more pods are ${criterion.toLowerCase()}`];
  return {
    code: outcome === 'at-minimum' ? 429 : 409,
    message: `PodProtector ${key} ${why} (${numbers}); retry ${when}`,
    protector: key.slice(key.indexOf('/') + 1),
  };
}

export const isAllowed = ({ refusal, forced }: Decision): boolean => !refusal || forced;

/** The AdmissionReview to send back. */
export function answerOf(review: Review, decision: Decision): object {
  const { refusal } = decision;
  const allowed = isAllowed(decision);
  const warnings = [...decision.warnings, ...(refusal && allowed ? [`not enforced: ${refusal.message}`] : [])];
  const auditAnnotations = {
    ...(refusal?.protector && { [AUDIT_ANNOTATIONS.rejectedBy]: refusal.protector }),
    ...(decision.forced && { [AUDIT_ANNOTATIONS.dryRun]: '1' }),
  };
  const response = {
    uid: review.uid,
    allowed,
    ...(refusal && !allowed && { status: statusOf(refusal, review) }),
    ...(warnings.length > 0 && { warnings }),
    ...(Object.keys(auditAnnotations).length > 0 && { auditAnnotations }),
  };
  return { apiVersion: review.apiVersion, kind: 'AdmissionReview', response };
}

function statusOf(refusal: Refusal, { cause }: Review): object {
  // `kubectl drain` gives up on any code but 429.
  const code = cause === 'EvictPod' ? 429 : refusal.code;
  const details = { retryAfterSeconds: RETRY_AFTER_SECONDS };
  return { status: 'Failure', code, reason: REASONS[code], message: refusal.message, details };
}
