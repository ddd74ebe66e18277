// Puts a pod protection webhook that runs on this machine behind a local control plane.
import { randomUUID } from 'node:crypto';
import { writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { type Kube, ValidatingWebhookConfiguration } from 'kinform';
import type { SecureListenOptions } from 'kinform/protect';
import type { ControlPlaneHandle } from 'kinform/testing';
import { until } from '../src/core/until.ts';
import type { Relay } from './relay.ts';

/** A free loopback port, and a certificate that the control plane's authority signed. */
export async function httpsOptions(plane: ControlPlaneHandle): Promise<SecureListenOptions> {
  const { cert, key } = await plane.servingCertificate();
  const stem = join(plane.dir, `webhook-${randomUUID()}`);
  const files = { certFile: `${stem}.crt`, keyFile: `${stem}.key` };
  await Promise.all([writeFile(files.certFile, cert), writeFile(files.keyFile, key)]);
  return { host: '127.0.0.1', port: 0, ...files };
}

interface Registration {
  readonly namespace: string;
  /** Leads to the webhook's replicas. */
  readonly relay: Relay;
  readonly ca: string;
  readonly cell?: string;
  readonly timeoutSeconds?: number;
}

/** Has the API server ask about each deletion and eviction in a namespace, and resolves once it does. */
export async function registerWebhook(
  kube: Kube,
  { namespace, relay, ca, cell = 'default', timeoutSeconds = 30 }: Registration,
): Promise<ValidatingWebhookConfiguration> {
  const pods = { apiGroups: [''], apiVersions: ['v1'] };
  const configuration = await kube.create(ValidatingWebhookConfiguration, {
    metadata: { generateName: `${namespace}-` },
    webhooks: [
      {
        name: 'protect.podseidon.kubewharf.io',
        admissionReviewVersions: ['v1'],
        sideEffects: 'NoneOnDryRun',
        failurePolicy: 'Fail',
        timeoutSeconds,
        clientConfig: { url: `${relay.url}/${cell}`, caBundle: btoa(ca) },
        namespaceSelector: { matchLabels: { 'kubernetes.io/metadata.name': namespace } },
        rules: [
          { ...pods, operations: ['DELETE'], resources: ['pods'] },
          { ...pods, operations: ['CREATE'], resources: ['pods/eviction'] },
        ],
      },
    ],
  });
  const isAsked = async (): Promise<boolean> => {
    await Promise.allSettled([kube.evict({ namespace, name: 'none' }, { dryRun: true, retry: false })]);
    return relay.connections > 0;
  };
  await until('the API server to call the webhook', isAsked, kube.closed);
  return configuration;
}
