export { Aggregator } from './aggregator/aggregator.ts';
export type {
  AggregatorElection,
  AggregatorObserver,
  AggregatorOptions,
  LivenessOptions,
  SyncTimeAlgorithm,
  UpdateTriggerOptions,
} from './aggregator/options.ts';
export type { CacheState } from './cache-state.ts';
export { ProtectorGenerator } from './generator/generator.ts';
export type { GeneratorObserver, GeneratorOptions } from './generator/options.ts';
export { deployments, statefulSets, type WorkloadDescription, type WorkloadKind } from './generator/workloads.ts';
export type { Verdict } from './model/admission.ts';
export type { HealthCriterion } from './model/health.ts';
export { FORCE_DELETE_ANNOTATION, HEALTH_CRITERION_ANNOTATION } from './model/names.ts';
export {
  type AdmissionBucket,
  type AdmissionHistoryConfig,
  type CellAggregation,
  type CellStatus,
  PodProtector,
  type PodProtectorSpec,
  type PodProtectorStatus,
  type StatusSummary,
} from './model/protector.ts';
export type {
  DenialEvent,
  DenialReason,
  ListenOptions,
  ReviewStatus,
  SecureListenOptions,
  WebhookObserver,
  WebhookOptions,
} from './webhook/options.ts';
export { Webhook } from './webhook/webhook.ts';
