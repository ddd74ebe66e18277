// What a write says about its term, and the admission policy that compares that with the Lease.
import { createHash } from 'node:crypto';
import { Lease, ValidatingAdmissionPolicy, ValidatingAdmissionPolicyBinding } from '../../api/builtins.ts';
import type { Draft } from '../../api/object.ts';
import { ApiError } from '../../client/errors.ts';
import { UsageError } from '../../core/errors.ts';
import { toYaml } from '../../core/yaml.ts';
import type { LeaseName } from '../options.ts';
import { TABLE_ANNOTATION } from '../shards/table.ts';

/** The user extra that names the term of a write. */
export const TERM_EXTRA = 'kinform.dev/term';
const MAX_NAME_LENGTH = 253;

/** A term, as the Lease records it. */
export interface TermId {
  /** The Lease's `holderIdentity`. */
  readonly holder: string;
  /** The Lease's `acquireTime`, with six fractional digits. */
  readonly acquireTime: string;
  /** Under sharding, the term of one part, such as `17@42`. */
  readonly part?: string | undefined;
}

/** `namespace/name/acquireTime/part/holder`. The holder is any text, so it is in hexadecimal, which CEL can produce too. */
export function termValue({ namespace, name }: LeaseName, { holder, acquireTime, part = '' }: TermId): string {
  if (!/^[\w:.-]+$/.test(acquireTime) || !/^[\w@]*$/.test(part)) {
    throw new UsageError(`a fence cannot name the term ${JSON.stringify([acquireTime, part])}`);
  }
  return [namespace, name, acquireTime, part, Buffer.from(holder).toString('hex')].join('/');
}

/** The name of the policy and of its binding. A namespace has no dot, so no two Leases share it. */
export function policyName({ namespace, name }: LeaseName): string {
  const whole = `kinform-fence.${namespace}.${name}`;
  if (whole.length <= MAX_NAME_LENGTH) return whole;
  return `kinform-fence.${namespace}.${createHash('sha256').update(name).digest('hex')}`;
}

const TERMS = `request.userInfo.extra['${TERM_EXTRA}']`;
const IS_CURRENT = [
  'variables.term[2] == params.spec.?acquireTime.orValue("")',
  'variables.term[4] == "%x".format([string(params.spec.?holderIdentity.orValue(""))])',
  `(variables.term[3] == "" || params.metadata.?annotations[?"${TABLE_ANNOTATION}"].orValue("").contains('"' + variables.term[3] + '"'))`,
].join(' && ');
const REFUSAL = 'the term of this write is not the one in its Lease at resourceVersion ';
/** The server's defaults. They are spelled out so that an apply puts them back. */
const EVERYWHERE = { matchPolicy: 'Equivalent', namespaceSelector: {}, objectSelector: {} };

export function policyOf(lease: LeaseName): Draft<ValidatingAdmissionPolicy> {
  const { apiVersion, kind } = ValidatingAdmissionPolicy;
  const rule = { apiGroups: ['*'], apiVersions: ['*'], resources: ['*/*'], operations: ['*'], scope: '*' };
  const ofLease = `t.startsWith(${JSON.stringify(`${lease.namespace}/${lease.name}/`)})`;
  const hasTerms = `has(request.userInfo.extra) && '${TERM_EXTRA}' in request.userInfo.extra`;
  return {
    apiVersion,
    kind,
    metadata: { name: policyName(lease) },
    spec: {
      failurePolicy: 'Fail',
      paramKind: { apiVersion: Lease.apiVersion, kind: Lease.kind },
      matchConstraints: { ...EVERYWHERE, resourceRules: [rule] },
      matchConditions: [{ name: 'names-a-term', expression: `${hasTerms} && ${TERMS}.exists(t, ${ofLease})` }],
      variables: [{ name: 'term', expression: `${TERMS}.filter(t, ${ofLease})[0].split('/')` }],
      validations: [
        {
          expression: IS_CURRENT,
          reason: 'Forbidden',
          messageExpression: `'${REFUSAL}' + params.metadata.resourceVersion`,
        },
      ],
    },
  };
}

export function bindingOf(lease: LeaseName): Draft<ValidatingAdmissionPolicyBinding> {
  const { apiVersion, kind } = ValidatingAdmissionPolicyBinding;
  const name = policyName(lease);
  return {
    apiVersion,
    kind,
    metadata: { name },
    spec: {
      policyName: name,
      // The server looks for the Lease before the match condition, so `Deny` would refuse everyone's writes without it.
      paramRef: { namespace: lease.namespace, name: lease.name, parameterNotFoundAction: 'Allow' },
      matchResources: EVERYWHERE,
      validationActions: ['Deny'],
    },
  };
}

export function policyYaml(lease: LeaseName): Promise<string> {
  return toYaml([policyOf(lease), bindingOf(lease)]);
}

/** Every field of a policy or a binding that bears on what it refuses. A later server may add defaults for others. */
const DECIDING_FIELDS = [
  ...['failurePolicy', 'paramKind', 'apiVersion', 'kind', 'matchConditions', 'variables', 'validations', 'name'],
  ...['expression', 'messageExpression', 'reason', 'policyName', 'paramRef', 'namespace', 'selector'],
  ...['parameterNotFoundAction', 'validationActions', 'matchConstraints', 'matchResources', 'matchPolicy'],
  ...['namespaceSelector', 'objectSelector', 'matchLabels', 'matchExpressions', 'resourceRules'],
  ...['excludeResourceRules', 'apiGroups', 'apiVersions', 'resources', 'resourceNames', 'operations', 'scope'],
];

/** Equal for two policies, or two bindings, that refuse the same writes. A binding may audit as well as deny. */
export function decidingPart({ spec }: { readonly spec?: object | undefined }): string {
  const { validationActions } = (spec ?? {}) as { validationActions?: readonly string[] };
  return JSON.stringify({ ...spec, validationActions: validationActions?.includes('Deny') }, DECIDING_FIELDS);
}

export interface Refusal {
  /** The version of the Lease that the policy saw. Undefined if it could not judge, as just after a server's start. */
  readonly leaseVersion: string | undefined;
}

/** Undefined unless `error` is a refusal by this Lease's policy. */
export function refusalIn(error: unknown, lease: LeaseName): Refusal | undefined {
  if (!(error instanceof ApiError)) return undefined;
  const start = `ValidatingAdmissionPolicy '${policyName(lease)}' `;
  const message = error.status.details?.causes?.find((cause) => cause.message?.startsWith(start))?.message;
  return message === undefined ? undefined : { leaseVersion: message.split(REFUSAL)[1] };
}
