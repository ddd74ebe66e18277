export const GROUP = 'podseidon.kubewharf.io';

/** On a pod, with any value: account for the deletion, and never deny it. */
export const FORCE_DELETE_ANNOTATION = `${GROUP}/force-delete`;
/** On an Eviction, else on the pod: which count guards the deletion. */
export const HEALTH_CRITERION_ANNOTATION = `${GROUP}/health-criterion`;
/** On a protector: cells, joined by commas, that the generator drops from its status once. */
export const REMOVE_CELL_ONCE_ANNOTATION = `${GROUP}/remove-cell-once`;
/** On the update trigger's pod: when it was last touched. */
export const UPDATE_TRIGGER_TIME_ANNOTATION = `${GROUP}/update-trigger-time`;

/** On a generated protector and on its workload. */
export const GENERATOR_FINALIZER = `${GROUP}/generator`;

/** Labels by which a generated protector names its workload. */
export const SOURCE_LABELS = {
  name: `${GROUP}/source-name`,
  group: `${GROUP}/source-group`,
  kind: `${GROUP}/source-kind`,
  resource: `${GROUP}/source-resource`,
} as const;

/** The API server prefixes these keys with the webhook's name. */
export const AUDIT_ANNOTATIONS = { rejectedBy: 'reject-by-podprotector', dryRun: 'dry-run' } as const;

/** On a Lease by which an aggregator shows that it is alive. */
export const LIVENESS_LABEL = 'protect.kinform.dev/liveness';

/** On that Lease: the cell, and which protectors its aggregator counts for. */
export const LIVENESS_ANNOTATIONS = {
  cell: 'protect.kinform.dev/cell',
  namespaces: 'protect.kinform.dev/namespaces',
  selector: 'protect.kinform.dev/selector',
  failing: 'protect.kinform.dev/failing',
} as const;
