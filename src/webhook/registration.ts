// Registers the webhooks of a manager that has a `url`. In a cluster, its manifests do this.

import { CustomResourceDefinition, type MutatingWebhookConfiguration, Secret } from '../api/builtins.ts';
import type { MutatingWebhook } from '../api/generated/admissionregistration.ts';
import { qualifiedName, type Resource } from '../api/resource.ts';
import type { Kube } from '../client/client.ts';
import { ApiError, ForbiddenError, fromWebhook, undefinedIfMissing } from '../client/errors.ts';
import { retryOnConflict } from '../client/retry-on-conflict.ts';
import { Scope } from '../core/abort.ts';
import { UsageError } from '../core/errors.ts';
import { fnv1a } from '../core/hash.ts';
import { until } from '../core/until.ts';
import type { Labels } from '../labels/index.ts';
import { type BundleHolder, clientConfigsIn, isForeign, withBundle } from './certificates/bundles.ts';
import { type Address, type Configuration, conversionOf, PROBE_NAME, webhookOf } from './configurations.ts';
import { AdmissionDenied } from './errors.ts';
import { type Hook, hookOf } from './hook.ts';
import { secretOf } from './settings.ts';

export interface RegistrationSetup {
  readonly kube: Kube;
  readonly address: Address;
  /** In base64. Undefined leaves it to the API server's system roots. */
  readonly caBundle: string | undefined;
  /** Whether to take over webhooks that lead to a Service, as a test does after it has applied the manifests. */
  readonly replacesService: boolean;
  readonly signal: AbortSignal;
}

type ProbeSetup = Pick<RegistrationSetup, 'kube' | 'address' | 'signal'>;

const PROBE_LABEL = 'kinform.dev/registration';
const PROBE_ANSWER = 'the registration is in force';

/**
 * The API server takes up a configuration some time after it is stored. So each gets one more webhook, which matches
 * only a dry run of our own and denies it. That denial shows that the server has the configuration, and can reach us.
 */
export const PROBE: Hook = {
  ...hookOf(
    'validate',
    Secret,
    () => {
      throw new AdmissionDenied(PROBE_ANSWER);
    },
    {},
  ),
  name: PROBE_NAME,
  path: '/registration',
};

/** Points a CRD's conversion at this manager. */
export async function registerConversion(name: string, setup: RegistrationSetup): Promise<void> {
  const { kube, address, caBundle = null, signal } = setup;
  const { strategy, webhook } = conversionOf(address);
  const conversion = {
    strategy,
    webhook: { ...webhook, clientConfig: { ...webhook?.clientConfig, service: null, caBundle } },
  };
  await retryOnConflict(
    async () => {
      const crd = await kube.get(CustomResourceDefinition, name, { signal });
      const metadata = checkTakeover(CustomResourceDefinition, crd, setup);
      await kube.patch(CustomResourceDefinition, name, { metadata, spec: { conversion } }, { signal });
    },
    { signal },
  );
}

/** Stores a configuration, and resolves once the API server calls its webhooks. */
export async function registerAdmission(
  { resource, webhooks }: Configuration,
  setup: RegistrationSetup,
): Promise<void> {
  const { kube, address, caBundle, signal } = setup;
  if (webhooks.length === 0) return removeOutdated(resource, setup);
  // The URL is left out, so that replicas at different addresses wait for the same thing.
  const version = String(fnv1a(JSON.stringify(webhooks.map((webhook) => ({ ...webhook, clientConfig: {} })))));
  const labels = { [PROBE_LABEL]: version };
  const probe = webhookOf({ ...PROBE, objectSelector: { matchLabels: labels } }, address);
  const trusting = [...webhooks, probe].map((webhook) => withBundle(webhook, caBundle));
  await retryOnConflict(
    async () => {
      const stored = await kube.apply(resource, { metadata: { name: address.name } }, { signal });
      const metadata = checkTakeover(resource, stored, setup);
      await kube.patch(resource, stored, { metadata, webhooks: trusting }, { signal });
    },
    { signal },
  );

  await untilProbed(labels, true, setup);
}

/** Deletes the configuration if it leads to this very address, and resolves once the API server has let go of it. */
export async function unregisterAdmission(resource: Resource, setup: ProbeSetup): Promise<void> {
  const deleted = await deleteIf(resource, (url) => url === setup.address.url + PROBE.path, setup);
  if (deleted) await untilProbed(deleted.objectSelector?.matchLabels, false, setup);
}

/** Repeats the dry run that the probe with these labels matches, until the probe answers or no longer does. */
async function untilProbed(
  labels: Labels | undefined,
  answers: boolean,
  { kube, address, signal }: ProbeSetup,
): Promise<void> {
  const scope = new Scope(signal);
  const check = async (): Promise<boolean> => {
    const options = { dryRun: true, retry: false, fieldManager: PROBE.name, signal };
    try {
      await kube.apply(Secret, { metadata: { ...secretOf(address), labels } }, options);
      return !answers;
    } catch (error) {
      if (error instanceof ApiError && error.message.includes(PROBE_ANSWER)) return answers;
      const isLasting = error instanceof ApiError && error.code < 429 && !fromWebhook(error);
      if (isLasting || !answers) scope.abort(error);
      throw error;
    }
  };
  await until(`the API server to call ${address.url}`, check, scope.signal).finally(() => scope.dispose());
}

/** An earlier run may have had webhooks of a type that this one lacks. */
async function removeOutdated(resource: Resource, setup: ProbeSetup): Promise<void> {
  await deleteIf(resource, (url) => url.endsWith(PROBE.path), setup).catch((error) => {
    if (!(error instanceof ForbiddenError)) throw error;
  });
}

/** Deletes the configuration if its probe has an accepted URL, and resolves with that probe. */
async function deleteIf(
  resource: Resource,
  accepts: (url: string) => boolean,
  { kube, address, signal }: ProbeSetup,
): Promise<MutatingWebhook | undefined> {
  const attempt = async (): Promise<MutatingWebhook | undefined> => {
    const { metadata, webhooks }: MutatingWebhookConfiguration = await kube.get(resource, address.name, { signal });
    const probe = webhooks?.find(({ name, clientConfig }) => name === PROBE.name && accepts(clientConfig.url ?? ''));
    if (probe)
      await kube.delete(resource, address.name, {
        preconditions: { resourceVersion: metadata.resourceVersion },
        signal,
      });
    return probe;
  };
  return retryOnConflict(attempt, { signal }).catch(undefinedIfMissing);
}

/** Refuses to divert a deployed operator's webhooks, or another's. Returns the precondition for a write to what was checked. */
export function checkTakeover(
  resource: Resource,
  holder: BundleHolder,
  { replacesService }: Pick<RegistrationSetup, 'replacesService'>,
): { resourceVersion: string } {
  const service = clientConfigsIn(holder).find((config) => config.service)?.service;
  if (!service && isForeign(holder)) {
    throw new UsageError(
      `${qualifiedName(resource)} "${holder.metadata.name}" holds another's webhooks; choose another webhooks.name`,
    );
  }
  if (!service || replacesService) return { resourceVersion: holder.metadata.resourceVersion };
  throw new UsageError(
    `${qualifiedName(resource)} "${holder.metadata.name}" calls the Service ${service.namespace}/${service.name}, so an ` +
      'operator is deployed in this cluster; a manager with webhooks.url will not take its place',
  );
}
