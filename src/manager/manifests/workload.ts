import { posix } from 'node:path';
import { Deployment, PodDisruptionBudget } from '../../api/builtins.ts';
import type { Container, PodSpec } from '../../api/generated/core.ts';
import { UsageError } from '../../core/errors.ts';
import { DEFAULT_PORT, type ServerSettings } from '../../webhook/settings.ts';
import type { ManagerOptions } from '../options.ts';
import { PROBES_PORT_VARIABLE, SHUTDOWN_TIMEOUT_MS } from '../settings.ts';
import { certificateNameOf, labelsOf, manifest } from './manifest.ts';
import type { Manifest, ManifestOptions } from './options.ts';

export interface Workload extends ManifestOptions {
  readonly replicas: number;
  /** Whether two replicas would both do the leader's work. */
  readonly mustRunAlone: boolean;
  readonly manager: ManagerOptions;
  readonly webhooks: ServerSettings | undefined;
}

const DEFAULT_PROBES_PORT = 8081;
/** The user `nonroot` of the distroless images. A number lets the kubelet verify that it is not root. */
const NON_ROOT = 65_532;
/** For the last reviews and the release of the Lease. */
const EXIT_SECONDS = 10;

/** The Deployment and its disruption budget. */
export function workloadManifests(workload: Workload): Manifest[] {
  const { name, namespace, replicas, mustRunAlone } = workload;
  const metadata = { name, namespace };
  const labels = labelsOf(name);
  const selector = { matchLabels: labels };
  const strategy = mustRunAlone
    ? { type: 'Recreate' }
    : { type: 'RollingUpdate', rollingUpdate: { maxUnavailable: 0, maxSurge: 1 } };
  const template = { metadata: { labels }, spec: podOf(workload) };
  return [
    manifest(Deployment, { metadata, spec: { replicas, selector, strategy, template } }),
    // Unlike `minAvailable`, this never blocks a drain for good, even with one replica or a crashing one.
    manifest(PodDisruptionBudget, {
      metadata,
      spec: { selector, maxUnavailable: 1, unhealthyPodEvictionPolicy: 'AlwaysAllow' },
    }),
  ];
}

function podOf(workload: Workload): PodSpec {
  const { name, manager, webhooks } = workload;
  const stopMs = Math.max(manager.shutdownTimeoutMs ?? SHUTDOWN_TIMEOUT_MS, webhooks?.shutdownDelayMs ?? 0);
  const labelSelector = { matchLabels: labelsOf(name) };
  return {
    serviceAccountName: name,
    terminationGracePeriodSeconds: Math.min(Math.ceil(stopMs / 1000), 3600) + EXIT_SECONDS,
    securityContext: {
      runAsNonRoot: true,
      runAsUser: NON_ROOT,
      runAsGroup: NON_ROOT,
      seccompProfile: { type: 'RuntimeDefault' },
    },
    topologySpreadConstraints: [
      { topologyKey: 'kubernetes.io/hostname', maxSkew: 1, whenUnsatisfiable: 'ScheduleAnyway', labelSelector },
    ],
    containers: [containerOf(workload)],
    ...(webhooks?.files && {
      volumes: [{ name: 'certificate', secret: { secretName: certificateNameOf(webhooks.name) } }],
    }),
  };
}

function containerOf({ image, manager, webhooks, container = {} }: Workload): Container {
  if (manager.probes === false) throw new UsageError('a deployed operator needs its probes; leave out probes: false');
  const probes = manager.probes?.port || DEFAULT_PROBES_PORT;
  const ports = Object.entries({
    probes,
    metrics: manager.metrics?.port,
    webhooks: webhooks && (webhooks.port || DEFAULT_PORT),
  })
    .flatMap(([name, containerPort]) => (containerPort ? [{ name, containerPort }] : []))
    .filter(({ name, containerPort }) => !(name === 'metrics' && containerPort === probes));
  const env = [
    ...(manager.probes ? [] : [{ name: PROBES_PORT_VARIABLE, value: String(probes) }]),
    ...(container.env ?? []),
  ];
  return {
    name: 'operator',
    image,
    ports,
    livenessProbe: {
      httpGet: { path: '/healthz', port: 'probes' },
      periodSeconds: 20,
      timeoutSeconds: 5,
      initialDelaySeconds: 10,
    },
    // The Service sends only to ready pods, and a cache of a converted kind cannot sync until it sends.
    readinessProbe: {
      httpGet: { path: webhooks ? '/readyz/webhooks' : '/readyz', port: 'probes' },
      periodSeconds: 5,
      timeoutSeconds: 5,
    },
    resources: { requests: { cpu: '50m', memory: '128Mi' } },
    securityContext: { allowPrivilegeEscalation: false, readOnlyRootFilesystem: true, capabilities: { drop: ['ALL'] } },
    ...(webhooks?.files && {
      volumeMounts: [{ name: 'certificate', mountPath: mountPathOf(webhooks.files), readOnly: true }],
    }),
    ...container,
    env: env.length > 0 ? env : undefined,
  };
}

function mountPathOf({ certFile, keyFile }: NonNullable<ServerSettings['files']>): string {
  const folder = posix.dirname(certFile);
  if (posix.isAbsolute(folder) && certFile === `${folder}/tls.crt` && keyFile === `${folder}/tls.key`) return folder;
  throw new UsageError(
    'the manifests mount a TLS Secret, so webhooks.certFile and keyFile must be /FOLDER/tls.crt and /FOLDER/tls.key',
  );
}
