// Turns a decision into an AdmissionReview response, with the message and status code that clients act on.
import { listOf, terminalSafe } from '../../core/text.ts';
import type { AdmissionResponse, Status } from '../../index.ts';
import { type Denial, MAX_NAMED, type Verdict } from '../model/admission.ts';
import type { HealthCriterion } from '../model/health.ts';
import { AUDIT_ANNOTATIONS } from '../model/names.ts';
import type { DenialReason, ReviewStatus } from './options.ts';
import type { Review } from './review.ts';

export interface Refusal {
  readonly reason: DenialReason;
  readonly code: 409 | 429 | 503;
  readonly message: string;
  /** The key of the protector that refuses, or of the first that guards the pod if the refusal has another cause. */
  readonly protector?: string | undefined;
  /** Present if it is that protector which refuses. */
  readonly verdict?: (Verdict & { readonly criterion: HealthCriterion }) | undefined;
  readonly cause?: unknown;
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
  const { outcome, count, reserved, minAvailable, maxConcurrentLag, reservedFor = [], silentCells = [] } = verdict;
  const reason = reasonOf(verdict);
  const numbers = `${count} ${criterion.toLowerCase()}, ${reserved} reserved for deletion, minAvailable ${minAvailable}`;
  const [why, when] = {
    'quota-reserved': ['has its spare pods reserved', 'once those deletions are counted'],
    'lag-limit': [`has reached maxConcurrentLag ${maxConcurrentLag}`, 'once those deletions are counted'],
    recounting: ['has changed', 'once every cell has counted again'],
    'silent-cell': ['has no pod to spare in the cells that are alive', 'once the silent aggregators are back'],
    stalled: [
      'keeps its last spare pod for others, since a later check keeps refusing this deletion',
      'within 3 minutes',
    ],
  }[reason as string] ?? ['has no pod to spare', `once more pods are ${criterion.toLowerCase()}`];
  const sentences = [
    `PodProtector ${key} ${why} (${numbers}); retry ${when}`,
    ...(reservedFor.length > 0 ? [`Reserved for: ${listOf(reservedFor, MAX_NAMED, reserved)}`] : []),
    ...(silentCells.length > 0 ? [`Silent cells, counted as empty: ${listOf(silentCells, MAX_NAMED)}`] : []),
  ];
  return {
    reason,
    code: outcome === 'at-minimum' ? 429 : 409,
    // The names come from the status, which other programs write too, and they end on the caller's terminal.
    message: terminalSafe(sentences.join('. ')),
    protector: key,
    verdict: { ...verdict, criterion },
  };
}

function reasonOf({ outcome, yielded, silentCells = [] }: Verdict): DenialReason {
  if (yielded) return 'stalled';
  return outcome === 'at-minimum' && silentCells.length > 0 ? 'silent-cell' : (outcome as Denial);
}

export const isAllowed = ({ refusal, forced }: Decision): boolean => !refusal || forced;

export function answerOf(review: Review, decision: Decision): AdmissionResponse {
  const { refusal } = decision;
  const allowed = isAllowed(decision);
  const warnings = [...decision.warnings, ...(refusal && allowed ? [`not enforced: ${refusal.message}`] : [])];
  const auditAnnotations = {
    ...(refusal?.verdict && { [AUDIT_ANNOTATIONS.rejectedBy]: refusal.protector?.split('/')[1] as string }),
    ...(decision.forced && { [AUDIT_ANNOTATIONS.dryRun]: '1' }),
  };
  return {
    allowed,
    ...(refusal && !allowed && { status: statusOf(refusal, review) }),
    ...(warnings.length > 0 && { warnings }),
    ...(Object.keys(auditAnnotations).length > 0 && { auditAnnotations }),
  };
}

function statusOf(refusal: Refusal, { cause }: Review): Status {
  // `kubectl drain` gives up on any code but 429.
  const code = cause === 'EvictPod' ? 429 : refusal.code;
  // Callers know a budget's refusal by this cause, and the server asks for no retry with it.
  const details =
    refusal.reason === 'disruption-budget'
      ? { causes: [{ reason: 'DisruptionBudget', message: refusal.message }] }
      : { retryAfterSeconds: RETRY_AFTER_SECONDS };
  return { code, reason: REASONS[code], message: refusal.message, details };
}
