import { X509Certificate } from 'node:crypto';
import { readFile } from 'node:fs/promises';
import { join } from 'node:path';
import { Command } from 'commander';
import { ValidatingWebhookConfiguration } from 'kinform';
import { describe, expect, it } from 'vitest';
import { parse, parseAllDocuments } from 'yaml';
import { addProtect } from '../../src/cli/protect/command.ts';
import { OUR_CRD } from '../generator/support.ts';
import { sharedData, sharedPlane } from '../support/plane.ts';
import { ROOT } from '../support/process.ts';
import { HELM, helm } from './release.ts';

async function render(...values: string[]) {
  const text = await helm([
    'template',
    'protect',
    'chart',
    '--kube-version=1.30.0',
    ...values.map((v) => `--set=${v}`),
  ]);
  const objects = parseAllDocuments(text).map((document) => document.toJS());
  return (kind: string, name = '') => objects.find((each) => each?.kind === kind && each.metadata.name.endsWith(name));
}

describe.skipIf(!HELM)("the chart's values", () => {
  it("by default register the Service, with a certificate for its name that the bundle's CA signed", async () => {
    const get = await render();
    const registration = get('ValidatingWebhookConfiguration');
    const { service, caBundle } = registration.webhooks[0].clientConfig;
    const certificate = new X509Certificate(atob(get('Secret').data['tls.crt']));
    expect(certificate.checkHost(`${service.name}.${service.namespace}.svc`)).toBeDefined();
    expect(certificate.verify(new X509Certificate(atob(caBundle)).publicKey)).toBe(true);
    const { metadata, spec } = get('Deployment', 'webhook').spec.template;
    expect(metadata.labels).toMatchObject(get('Service', service.name).spec.selector);
    expect(get('Service').spec.ports).toEqual([{ name: 'https', port: service.port, targetPort: 'https' }]);
    expect(spec.containers[0].ports).toContainEqual({ name: 'https', containerPort: 8843 });
    expect([get('PodMonitor'), get('PrometheusRule')]).toEqual([undefined, undefined]);
    const kube = await (await sharedPlane()).connect();
    await kube.create(ValidatingWebhookConfiguration, registration, { dryRun: true });
  });

  it('make a dry run fail open, and give flags that the command takes', async () => {
    const get = await render(
      'webhook.silentCellTimeout=0s,webhook.dryRun=true,webhook.tls.existingSecret=own,webhook.tls.clientCa=-----BEGIN CERTIFICATE-----',
      'admissionHistory.maxConcurrentLag=2000000,generator.protectNonZero=true,generator.statefulSets=false',
    );
    expect(get('ValidatingWebhookConfiguration').webhooks[0].failurePolicy).toBe('Ignore');
    expect(get('Secret')).toBeUndefined();
    const optionsOf = (component: string) => {
      const program = new Command().exitOverride();
      addProtect(program);
      const command = program.commands[0]?.commands.find((each) => each.name() === component)?.action(() => {});
      program.parse(get('Deployment', component).spec.template.spec.containers[0].args, { from: 'user' });
      return command?.opts();
    };
    expect(optionsOf('webhook')).toMatchObject({
      webhookCells: ['default'],
      webhookDryRun: true,
      webhookSilentCellTimeout: 0,
      webhookHttpsClientCaFile: '/etc/kinform/client-ca/ca.crt',
      defaultAdmissionHistoryConfigMaxConcurrentLag: 2_000_000,
    });
    expect(optionsOf('generator')).toMatchObject({
      deploymentPluginProtectNonZero: true,
      statefulsetPluginEnable: false,
    });
  });

  it.each([
    ['worker=true', ['core', 'worker']],
    ['worker=false', ['core']],
  ])('with %s give the Prometheus Operator the pods to scrape, and the rules for them', async (values, roles) => {
    const get = await render(
      values,
      'monitoring.podMonitor.enable=true,monitoring.prometheusRule.enable=true',
      'monitoring.prometheusRule.labels.release=mine',
    );
    const files = await Promise.all(roles.map((role) => readFile(join(ROOT, `chart/rules/${role}.yaml`), 'utf8')));
    expect(get('PrometheusRule').spec).toEqual({ groups: files.flatMap((text) => parse(text).groups) });
    expect(get('PrometheusRule').metadata.labels).toMatchObject({ release: 'mine' });
    const { selector, podMetricsEndpoints } = get('PodMonitor').spec;
    for (const component of roles.includes('worker') ? ['aggregator', 'webhook', 'generator'] : ['generator']) {
      const { metadata, spec } = get('Deployment', component).spec.template;
      expect(metadata.labels).toMatchObject(selector.matchLabels);
      expect(spec.containers[0].ports).toContainEqual({ name: podMetricsEndpoints[0].port, containerPort: 9090 });
    }
  });

  it.each([
    ['webhook.silentCellTimeout=soon', 'silentCellTimeout'],
    ['webhook.dryrun=true', 'dryrun'],
    ['core=false,webhook.register=false,webhook.tls.existingSecret=a,webhook.coreKubeconfigSecret=a', 'set cellId'],
    ['core=false,cellId=east,webhook.tls.existingSecret=a', 'coreKubeconfigSecret must name a Secret'],
  ])('%s are refused', async (values, message) => {
    await expect(render(values)).rejects.toThrow(message);
  });
});

const theirs = sharedData('podseidon-crd.yaml');

it.skipIf(!theirs)("our CRD has the schema of Podseidon's, so that either can replace the other", async () => {
  const schemaOf = async (path: string) => {
    const { spec } = parse(await readFile(path, 'utf8'), (key, value) => {
      if (key === 'required') return (value as string[]).toSorted();
      return key === 'description' ? undefined : value;
    });
    return spec.versions.map(({ name, schema, subresources }: Record<string, unknown>) => [name, schema, subresources]);
  };
  expect(await schemaOf(OUR_CRD)).toEqual(await schemaOf(`${theirs}`));
});
