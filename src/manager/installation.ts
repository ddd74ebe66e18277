// What a manager puts in the cluster itself, when it runs at a URL or in a test. A deployed one has manifests instead.

import {
  CustomResourceDefinition,
  ValidatingAdmissionPolicy,
  ValidatingAdmissionPolicyBinding,
} from '../api/builtins.ts';
import type { Draft } from '../api/object.ts';
import { qualifiedName } from '../api/resource.ts';
import type { Kube } from '../client/client.ts';
import { untilServed } from '../client/crd-served.ts';
import { ConflictError, ForbiddenError, undefinedIfMissing } from '../client/errors.ts';
import { crdsOf } from '../crd/crds-of.ts';
import { bindingOf, policyOf } from '../election/fence/policy.ts';
import { configurationsOf, conversionOf } from '../webhook/configurations.ts';
import { checkTakeover, registerAdmission, registerConversion } from '../webhook/registration.ts';
import type { Webhooks } from '../webhook/webhooks.ts';
import type { Declarations } from './declarations.ts';
import { checkConvertible } from './manifests/crds.ts';
import type { LeaseSettings } from './preflight.ts';

export interface InstallSetup {
  readonly kube: Kube;
  /** In a test, it does the installing, and may take over from manifests that the test has applied. */
  readonly admin: Kube | undefined;
  readonly declared: Declarations;
  readonly webhooks: Webhooks | undefined;
  readonly lease?: LeaseSettings | undefined;
  readonly signal: AbortSignal;
}

/** It is the same in every run, so that a later run may change what an earlier one installed. */
const FIELD_MANAGER = 'kinform-local';

/** Resolves once the CRDs are served and the API server calls the webhooks. */
export async function install(setup: InstallSetup): Promise<void> {
  const { admin, declared, webhooks, lease, signal } = setup;
  const { conversions, hooks, ownResources, caches } = declared;
  const [kube, replacesService] = [admin ?? setup.kube, admin !== undefined];
  // A test's cluster also lacks the CRDs of other operators, which this one only reads. The test installs optional ones.
  const read = admin ? caches.filter(({ query }) => !query.optional) : [];
  const crds = crdsOf([...ownResources, ...read.map(({ resource }) => resource)]);
  checkConvertible(crds, conversions);
  const applied = await Promise.all(crds.map((crd) => applyUnlessForeign(crd, { ...setup, kube })));
  if (admin && lease?.fence) {
    // They are never removed: once its last such binding has gone, an API server stops following Leases.
    const options = { fieldManager: FIELD_MANAGER, force: true, signal };
    await admin.apply(ValidatingAdmissionPolicy, policyOf(lease), options);
    await admin.apply(ValidatingAdmissionPolicyBinding, bindingOf(lease), options);
  }
  if (webhooks) {
    const { address } = webhooks;
    const registration = { kube, address, caBundle: await webhooks.caBundle(), replacesService, signal };
    for (const name of conversions.crdNames) await registerConversion(name, registration);
    for (const configuration of configurationsOf(hooks, address, [...conversions.crdNames, ...crds.map(nameOf)])) {
      await registerAdmission(configuration, registration);
    }
  }
  for (const crd of applied) if (crd) await untilServed(kube, crd, signal);
}

/** A CRD stays as it is if someone else installed it in another form, or if the apply would take a version away. */
async function applyUnlessForeign(
  crd: Draft<CustomResourceDefinition>,
  setup: InstallSetup,
): Promise<CustomResourceDefinition | undefined> {
  const { kube, declared, webhooks, signal } = setup;
  const name = nameOf(crd);
  const conversion =
    webhooks && declared.conversions.crdNames.includes(name) ? conversionOf(webhooks.address) : undefined;
  let stored: CustomResourceDefinition | undefined;
  try {
    stored = await kube.get(CustomResourceDefinition, name, { signal }).catch(undefinedIfMissing);
    if (stored) checkTakeover(CustomResourceDefinition, stored, { replacesService: setup.admin !== undefined });
    const isOwn = declared.ownResources.some((resource) => qualifiedName(resource) === name);
    if (stored && !isOwn) return stored;
    const lost = stored?.spec.versions.find((version) => !crd.spec.versions.some(({ name }) => name === version.name));
    if (lost) {
      kube.logger.warn(
        { crd: name, version: lost.name },
        'left a CRD as it is, since it has a version that this manager lacks',
      );
      return stored;
    }
    // Versions and their conversion must arrive together, or the server would store objects unconverted in between.
    // A webhook that is there already is pointed here later, by `registerConversion`.
    const hasWebhook = stored?.spec.conversion?.strategy === 'Webhook';
    const wanted = { ...crd, spec: { ...crd.spec, conversion: hasWebhook ? stored?.spec.conversion : conversion } };
    return await kube.apply(CustomResourceDefinition, wanted, { fieldManager: FIELD_MANAGER, signal });
  } catch (err) {
    if (!(err instanceof ConflictError || err instanceof ForbiddenError)) throw err;
    kube.logger.warn({ err, crd: name }, 'left a CRD as it is, although it may differ from its definition');
    return stored;
  }
}

function nameOf(crd: Draft<CustomResourceDefinition>): string {
  return crd.metadata.name as string;
}
