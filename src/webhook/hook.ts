// One admission webhook as it was declared, with its options checked.
import type { MatchCondition } from '../api/generated/admissionregistration.ts';
import type { LabelSelector } from '../api/generated/meta.ts';
import { checkDnsLabel } from '../api/names.ts';
import type { KubeObject } from '../api/object.ts';
import type { Resource } from '../api/resource.ts';
import { UsageError } from '../core/errors.ts';
import { checkDuration } from '../core/numbers.ts';
import { checkFunction, checkKnown, checkOneOf } from '../core/options.ts';
import { parseSelector, type Selector } from '../labels/index.ts';
import type { AdmissionOptions } from './options.ts';
import type { AdmissionRequest, Operation } from './types.ts';

export type HookType = 'mutate' | 'validate';

export interface Hook {
  readonly type: HookType;
  readonly resource: Resource;
  /** Its name in the webhook configuration, which a denied user sees. */
  readonly name: string;
  readonly path: string;
  readonly run: (object: KubeObject, request: AdmissionRequest) => unknown;
  readonly operations: readonly Operation[];
  /** An empty string stands for the object itself. */
  readonly subresources: readonly string[];
  /** `Equivalent` also brings the requests for other versions, converted to this one. */
  readonly matchPolicy: 'Equivalent' | 'Exact';
  readonly namespaceSelector: LabelSelector | undefined;
  readonly objectSelector: LabelSelector | undefined;
  readonly matchConditions: readonly MatchCondition[];
  readonly failurePolicy: 'Fail' | 'Ignore';
  readonly timeoutSeconds: number;
  readonly reinvocationPolicy: 'Never' | 'IfNeeded';
}

export const ADMISSION_OPTIONS: readonly (keyof AdmissionOptions)[] = [
  'name',
  'operations',
  'subresource',
  'namespaceSelector',
  'objectSelector',
  'matchConditions',
  'failurePolicy',
  'timeoutMs',
  'reinvocationPolicy',
];
export const OPERATIONS: Readonly<Record<HookType, readonly Operation[]>> = {
  mutate: ['CREATE', 'UPDATE'],
  validate: ['CREATE', 'UPDATE', 'DELETE', 'CONNECT'],
};

/** The API server's default timeout for a webhook, and the longest that it allows. */
export const TIMEOUT_SECONDS = { usual: 10, most: 30 };
const CONNECTIONS = ['exec', 'attach', 'portforward', 'proxy'];

export function hookOf(type: HookType, resource: Resource, run: unknown, options: AdmissionOptions): Hook {
  checkKnown(type, options, ADMISSION_OPTIONS);
  const connects = CONNECTIONS.includes(options.subresource ?? '');
  const {
    name,
    subresource,
    operations = connects ? ['CONNECT'] : OPERATIONS.mutate,
    matchConditions = [],
    timeoutMs = TIMEOUT_SECONDS.usual * 1000,
  } = options;
  if (!Array.isArray(operations) || operations.length === 0) throw new UsageError('operations must list at least one');
  // The server accepts the next two mistakes, and then never calls the webhook.
  if (operations.some((operation) => (operation === 'CONNECT') !== connects)) {
    throw new UsageError(
      `CONNECT is the one operation of the subresources ${CONNECTIONS.join(', ')}, and of nothing else`,
    );
  }
  if (resource.group === 'admissionregistration.k8s.io') {
    throw new UsageError(`the API server calls no webhook for a ${resource.kind}, so that it can always be mended`);
  }
  if (!Array.isArray(matchConditions)) throw new UsageError('matchConditions must be a list of { name, expression }');
  const suffix = Object.entries({ subresource, name })
    .map(([option, value]) => (value === undefined ? '' : `-${checkDnsLabel(`a webhook's ${option}`, value)}`))
    .join('');
  const { group, version, kind, plural } = resource;
  return {
    type,
    resource,
    name: `${type}-${version}${suffix}.${plural}.${group || 'core'}`,
    // kubebuilder uses the same paths, so its configurations and dashboards carry over.
    path: `/${type}-${group.replaceAll('.', '-')}-${version}-${kind.toLowerCase()}${suffix}`,
    run: checkFunction(type, run) as Hook['run'],
    operations: operations.map((operation) => checkOneOf(`an operation of ${type}`, operation, OPERATIONS[type])),
    subresources: [subresource ?? ''],
    matchPolicy: 'Equivalent',
    namespaceSelector: labelSelectorOf(options.namespaceSelector),
    objectSelector: labelSelectorOf(options.objectSelector),
    matchConditions,
    failurePolicy: checkOneOf('failurePolicy', options.failurePolicy ?? 'Fail', ['Fail', 'Ignore']),
    timeoutSeconds: Math.ceil(checkDuration('timeoutMs', timeoutMs, 1000, TIMEOUT_SECONDS.most * 1000) / 1000),
    reinvocationPolicy: checkOneOf('reinvocationPolicy', options.reinvocationPolicy ?? 'Never', ['Never', 'IfNeeded']),
  };
}

function labelSelectorOf(selector: Selector | undefined): LabelSelector | undefined {
  if (selector === undefined) return undefined;
  const matchExpressions = parseSelector(selector).map(({ key, operator, values }) => {
    if (operator === 'Gt' || operator === 'Lt') throw new UsageError("a webhook's selector cannot compare with < or >");
    return { key, operator, ...(values.length > 0 && { values }) };
  });
  return { matchExpressions };
}
