// Finds and replaces the `caBundle`s in a webhook configuration or a CRD.
import type { CustomResourceDefinition, MutatingWebhookConfiguration } from '../../api/builtins.ts';
import type { MutatingWebhook, WebhookClientConfig } from '../../api/generated/admissionregistration.ts';
import { type Address, PROBE_NAME } from '../configurations.ts';

export type BundleHolder = MutatingWebhookConfiguration | CustomResourceDefinition;

export function clientConfigsIn(holder: BundleHolder): WebhookClientConfig[] {
  if (!('spec' in holder)) return holder.webhooks?.map(({ clientConfig }) => clientConfig) ?? [];
  const config = holder.spec.conversion?.webhook?.clientConfig;
  return config ? [config] : [];
}

/** Whether it is a configuration with webhooks that no manager registered at its `url`. */
export function isForeign(holder: BundleHolder): boolean {
  const names = 'spec' in holder ? [] : (holder.webhooks?.map(({ name }) => name) ?? []);
  return names.length > 0 && !names.includes(PROBE_NAME);
}

/** The PEM that the API server trusts when it calls this manager. */
export function bundlesIn(holder: BundleHolder, address: Address): string[] {
  if (address.url && isForeign(holder)) return [];
  return clientConfigsIn(holder)
    .filter((config) => leadsTo(address, config))
    .map(({ caBundle = '' }) => Buffer.from(caBundle, 'base64').toString());
}

/** A merge patch that applies only to this version of the object, and only to the webhooks that lead to this manager. */
export function bundlePatch(holder: BundleHolder, address: Address, bundle: string): object {
  const metadata = { resourceVersion: holder.metadata.resourceVersion };
  const caBundle = btoa(bundle);
  if ('spec' in holder) return { metadata, spec: { conversion: { webhook: { clientConfig: { caBundle } } } } };
  const webhooks = holder.webhooks?.map((webhook) =>
    leadsTo(address, webhook.clientConfig) ? withBundle(webhook, caBundle) : webhook,
  );
  return { metadata, webhooks };
}

export function withBundle(webhook: MutatingWebhook, caBundle: string | undefined): MutatingWebhook {
  return { ...webhook, clientConfig: { ...webhook.clientConfig, caBundle } };
}

/** Any URL counts, since the port may differ from one run to the next. */
function leadsTo({ name, namespace, url }: Address, { service }: WebhookClientConfig): boolean {
  return url ? service === undefined : service?.name === name && service.namespace === namespace;
}
