// The objects that tell the API server to call a manager's webhooks. They have no `caBundle`: the replicas keep that.
import {
  CustomResourceDefinition,
  MutatingWebhookConfiguration,
  ValidatingWebhookConfiguration,
} from '../api/builtins.ts';
import type { MutatingWebhook, WebhookClientConfig } from '../api/generated/admissionregistration.ts';
import type { CustomResourceConversion } from '../api/generated/apiextensions.ts';
import { qualifiedName, type Resource } from '../api/resource.ts';
import { CONVERSION_PATH, type Conversions } from './conversions.ts';
import type { Hook, HookType } from './hook.ts';
import { secretOf } from './settings.ts';

/** How the API server reaches the webhooks: at `url` if there is one, else through the Service. */
export interface Address {
  readonly name: string;
  readonly namespace: string;
  readonly url?: string | undefined;
}

export interface Configuration {
  readonly resource: Resource<MutatingWebhookConfiguration>;
  readonly webhooks: readonly MutatingWebhook[];
}

/** A webhook configuration or a CRD that has a `caBundle` for the manager's webhooks. */
export interface Target {
  readonly resource: Resource;
  readonly name: string;
}

/** The webhook by which a manager with a `url` knows the configurations that it has registered. */
export const PROBE_NAME = 'registration.kinform.dev';
export const SERVICE_PORT = 443;
/** A validating webhook has the fields of a mutating one, but for one, so a single type serves for both. */
export const CONFIGURATIONS: Readonly<Record<HookType, Resource<MutatingWebhookConfiguration>>> = {
  mutate: MutatingWebhookConfiguration,
  validate: ValidatingWebhookConfiguration,
};

/** Both configurations, even if one has no webhooks. `ownNames` are the cluster-scoped objects that the operator needs. */
export function configurationsOf(
  hooks: readonly Hook[],
  address: Address,
  ownNames: readonly string[],
): Configuration[] {
  return Object.entries(CONFIGURATIONS).map(([type, resource]) => ({
    resource,
    webhooks: hooks
      .filter((hook) => hook.type === type)
      .map((hook) => webhookOf(exempting(hook, address, ownNames), address)),
  }));
}

export function targetsOf(name: string, hooks: readonly Hook[], conversions: Conversions): Target[] {
  return [
    ...[...new Set(hooks.map(({ type }) => CONFIGURATIONS[type]))].map((resource) => ({ resource, name })),
    ...conversions.crdNames.map((name) => ({ resource: CustomResourceDefinition, name })),
  ];
}

export function webhookOf(hook: Hook, address: Address): MutatingWebhook {
  const { name, resource, operations, matchPolicy, failurePolicy, timeoutSeconds, reinvocationPolicy } = hook;
  const { namespaceSelector, objectSelector, matchConditions } = hook;
  const resources = hook.subresources.map((subresource) => resource.plural + (subresource && `/${subresource}`));
  return {
    name,
    admissionReviewVersions: ['v1'],
    sideEffects: 'NoneOnDryRun',
    clientConfig: clientConfigOf(address, hook.path),
    rules: [{ apiGroups: [resource.group], apiVersions: [resource.version], resources, operations }],
    matchPolicy,
    failurePolicy,
    timeoutSeconds,
    ...(hook.type === 'mutate' && { reinvocationPolicy }),
    ...(namespaceSelector && { namespaceSelector }),
    ...(objectSelector && { objectSelector }),
    ...(matchConditions.length > 0 && { matchConditions }),
  };
}

export function conversionOf(address: Address): CustomResourceConversion {
  const webhook = { conversionReviewVersions: ['v1'], clientConfig: clientConfigOf(address, CONVERSION_PATH) };
  return { strategy: 'Webhook', webhook };
}

function clientConfigOf({ name, namespace, url }: Address, path: string): WebhookClientConfig {
  return url ? { url: url + path } : { service: { name, namespace, path, port: SERVICE_PORT } };
}

/**
 * While no replica runs, a webhook refuses everything that it matches. So it must match nothing that a replica needs in
 * order to start. That is its Secret and CRDs and, in a cluster, all that runs its pods and the system's.
 */
function exempting(hook: Hook, address: Address, ownNames: readonly string[]): Hook {
  const { resource, namespaceSelector, matchConditions } = hook;
  if (resource.group.includes('.') && !resource.group.endsWith('.k8s.io')) return hook;
  const except = (expression: string): Hook['matchConditions'] => [
    ...matchConditions,
    { name: 'kinform.dev/not-the-operator', expression: `!(has(request.name) && ${expression})` },
  ];
  let exempt = hook;
  if (!resource.namespaced && ownNames.length > 0) {
    exempt = { ...hook, matchConditions: except(`request.name in ${JSON.stringify(ownNames)}`) };
  }
  if (address.url) {
    if (qualifiedName(resource) !== 'secrets') return exempt;
    const { name, namespace } = secretOf(address);
    return { ...hook, matchConditions: except(`request.name == "${name}" && request.namespace == "${namespace}"`) };
  }
  const values = [...new Set([address.namespace, 'kube-system', 'kube-node-lease'])];
  const elsewhere = { key: 'kubernetes.io/metadata.name', operator: 'NotIn', values };
  return {
    ...exempt,
    namespaceSelector: { matchExpressions: [...(namespaceSelector?.matchExpressions ?? []), elsewhere] },
  };
}
