// All that an operator needs in a cluster, made from its declarations alone.
import {
  CustomResourceDefinition,
  Service,
  ValidatingAdmissionPolicy,
  ValidatingAdmissionPolicyBinding,
} from '../../api/builtins.ts';
import { checkDnsLabel } from '../../api/names.ts';
import { qualifiedName } from '../../api/resource.ts';
import { UsageError } from '../../core/errors.ts';
import type { Logger } from '../../core/logger.ts';
import { checkCount } from '../../core/numbers.ts';
import { checkKnown } from '../../core/options.ts';
import { crdsOf } from '../../crd/crds-of.ts';
import { isDefined } from '../../crd/define.ts';
import { bindingOf, policyOf } from '../../election/fence/policy.ts';
import { fenceRights } from '../../election/fence/rights.ts';
import { electionSettings } from '../../election/options.ts';
import { shardSettings } from '../../election/shards/options.ts';
import { configurationsOf, conversionOf, SERVICE_PORT } from '../../webhook/configurations.ts';
import type { Hook } from '../../webhook/hook.ts';
import { type ServerSettings, serverSettings } from '../../webhook/settings.ts';
import type { Declarations } from '../declarations.ts';
import type { ManagerOptions } from '../options.ts';
import { type LeaseSettings, questionsFor } from '../preflight.ts';
import { checkConvertible } from './crds.ts';
import { certificateNameOf, labelsOf, manifest } from './manifest.ts';
import type { Manifest, ManifestOptions } from './options.ts';
import { roleManifests } from './roles.ts';
import { workloadManifests } from './workload.ts';

/** In an order that can be applied: the webhook configurations come last, so that they hold up nothing before them. */
export function manifestsOf(
  declared: Declarations,
  manager: ManagerOptions,
  options: ManifestOptions,
  logger: Logger,
): Manifest[] {
  checkOptions(options);
  const { name, namespace } = options;
  const webhooks = deployedWebhooks(manager, namespace);
  warnOfLocalAddresses(manager, logger);
  const lease = deployedLease(manager, namespace);
  const mustRunAlone = !lease && declared.definitions.length + declared.tasks.leader.length > 0;
  const replicas = checkCount('replicas', options.replicas ?? (mustRunAlone ? 1 : 2), 0);
  if (mustRunAlone && replicas > 1)
    throw new UsageError('several replicas would all reconcile; give the manager leaderElection or sharding');
  const rights = [
    ...questionsFor(declared.needs(lease, webhooks)),
    ...(lease?.fence ? fenceRights(lease, { username: `system:serviceaccount:${namespace}:${name}` }) : []),
  ];
  const crds = crdManifests(declared, options, webhooks);
  const ownNames = [...new Set([name, ...declared.conversions.crdNames, ...crds.map(({ metadata }) => metadata.name)])];
  const objects = [
    ...crds,
    ...roleManifests(rights, options),
    ...(lease?.fence ? fenceManifests(lease) : []),
    ...workloadManifests({ ...options, replicas, mustRunAlone, manager, webhooks }),
    ...(webhooks ? webhookManifests(declared.hooks, webhooks, name, ownNames) : []),
  ];
  // The copy has no undefined field and no shared part, so the caller may change any of it.
  const labelled = objects.map((object) => ({
    ...object,
    metadata: { ...object.metadata, labels: { ...object.metadata.labels, ...labelsOf(name) } },
  }));
  return JSON.parse(JSON.stringify(labelled));
}

function checkOptions(options: ManifestOptions): void {
  checkKnown('manifests', options, ['name', 'namespace', 'image', 'replicas', 'crds', 'container']);
  checkKnown('the container', options.container ?? {}, [
    'command',
    'args',
    'env',
    'envFrom',
    'resources',
    'imagePullPolicy',
  ]);
  checkDnsLabel("the operator's name", options.name);
  checkDnsLabel("the operator's namespace", options.namespace);
  if (typeof options.image !== 'string' || !/^\S+$/.test(options.image)) {
    throw new UsageError(
      `image must name a container image, such as "example.com/operator:1", not ${JSON.stringify(options.image)}`,
    );
  }
  if (options.crds && !options.crds.every(isDefined)) throw new UsageError('crds takes what defineResource returns');
}

function deployedLease({ leaderElection, sharding }: ManagerOptions, namespace: string): LeaseSettings | undefined {
  if (sharding) return shardSettings(sharding, namespace);
  return leaderElection && electionSettings(leaderElection, namespace);
}

function fenceManifests(lease: LeaseSettings): Manifest[] {
  return [
    manifest(ValidatingAdmissionPolicy, policyOf(lease)),
    manifest(ValidatingAdmissionPolicyBinding, bindingOf(lease)),
  ];
}

/** A deployed operator is reached through its Service, whatever `url` this process was given. */
function deployedWebhooks({ webhooks }: ManagerOptions, namespace: string): ServerSettings | undefined {
  if (!webhooks) return undefined;
  const settings = serverSettings({ ...webhooks, url: undefined }, namespace);
  if (settings.namespace === namespace) return settings;
  throw new UsageError(
    `webhooks.namespace is "${settings.namespace}", but a Service reaches only pods in its own namespace, and these are in "${namespace}"; leave it out`,
  );
}

function warnOfLocalAddresses({ probes, webhooks }: ManagerOptions, logger: Logger): void {
  for (const [option, { host = '', port, url }] of Object.entries({
    probes: { ...probes, url: undefined },
    webhooks: { ...webhooks },
  })) {
    if (port === 0 || url !== undefined || /^(127\.|localhost$|::1$)/.test(host)) {
      logger.warn(
        { option },
        'a cluster cannot reach this address; the deployed operator needs a fixed port, no host and no url',
      );
    }
  }
}

function crdManifests(
  declared: Declarations,
  { crds: chosen }: ManifestOptions,
  webhooks: ServerSettings | undefined,
): Manifest[] {
  const { conversions } = declared;
  const resources = chosen ?? declared.ownResources;
  declared.checkEnforced(resources, webhooks);
  const crds = crdsOf(resources);
  checkConvertible(crds, conversions);
  return crds.map(({ metadata, spec }) => {
    if (!webhooks || !conversions.crdNames.includes(metadata.name as string))
      return manifest(CustomResourceDefinition, { metadata, spec });
    return manifest(CustomResourceDefinition, {
      metadata: { ...metadata, annotations: injection(webhooks) },
      spec: { ...spec, conversion: conversionOf({ name: webhooks.name, namespace: webhooks.namespace }) },
    });
  });
}

function webhookManifests(
  hooks: readonly Hook[],
  settings: ServerSettings,
  operator: string,
  ownNames: readonly string[],
): Manifest[] {
  const { name, namespace } = settings;
  const onNodes = hooks.find(
    (hook) =>
      qualifiedName(hook.resource) === 'nodes' &&
      hook.failurePolicy === 'Fail' &&
      hook.operations.some((operation) => operation === 'CREATE' || operation === 'UPDATE'),
  );
  if (onNodes) {
    throw new UsageError(
      `while the operator is down, ${onNodes.name} would keep out the very nodes that could run it; give it failurePolicy: 'Ignore'`,
    );
  }
  const ports = [{ name: 'webhooks', port: SERVICE_PORT, targetPort: 'webhooks' }];
  return [
    manifest(Service, { metadata: { name, namespace }, spec: { selector: labelsOf(operator), ports } }),
    ...configurationsOf(hooks, { name, namespace }, ownNames)
      .filter(({ webhooks }) => webhooks.length > 0)
      .map(({ resource, webhooks }) =>
        manifest(resource, { metadata: { name, annotations: injection(settings) }, webhooks }),
      ),
  ];
}

/** Where the certificate comes from files, cert-manager keeps the `caBundle`, from the Certificate that this names. */
function injection({ files, name, namespace }: ServerSettings): Record<string, string> | undefined {
  return files && { 'cert-manager.io/inject-ca-from': `${namespace}/${certificateNameOf(name)}` };
}
