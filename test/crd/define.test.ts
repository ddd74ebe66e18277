import { toStandardJsonSchema } from '@valibot/to-json-schema';
import { CustomResourceDefinition, embedded, Manager } from 'kinform';
import * as v from 'valibot';
import { expect, onTestFinished, test } from 'vitest';
import { z } from 'zod';
import { EMBEDDED_SCHEMAS } from '../../src/crd/embedded-schemas.ts';
import { checkSchema } from '../../src/crd/validate.ts';
import { sharedPlane } from '../support/plane.ts';
import { Spawned } from '../support/process.ts';
import { define, dryRun, install } from './fixture.ts';

const plane = await sharedPlane();
const kube = await plane.connect();
const metadata = { name: 'a' };

test('a controller writes status and conditions, which kubectl, a scaler and a field selector can use', async () => {
  const App = define({
    description: 'A web app.',
    spec: z.object({ color: z.enum(['red', 'blue']).describe('Its color.'), replicas: z.int().default(1) }),
    status: z.strictObject({ replicas: z.int().optional(), selector: z.string().optional() }),
    shortNames: ['ap'],
    categories: ['shop'],
    selectableFields: ['.spec.color'],
    scale: {
      specReplicasPath: '.spec.replicas',
      statusReplicasPath: '.status.replicas',
      labelSelectorPath: '.status.selector',
    },
    printerColumns: [
      { name: 'Replicas', jsonPath: '.spec.replicas' },
      { name: 'Ready', jsonPath: '.status.conditions[?(@.type=="Ready")].status' },
      { name: 'Team', jsonPath: '.metadata.labels.example\\.com/team' },
      { name: 'Age', jsonPath: '.metadata.creationTimestamp' },
    ],
  });
  await install(kube, App);
  const manager = new Manager(kube);
  manager.controller(App).reconcile(async ({ spec }, ctx) => {
    await ctx.setCondition({ type: 'example.com/Seen', status: 'Unknown', reason: 'Looking' });
    await ctx.setStatus({
      replicas: spec.replicas,
      selector: 'app=a',
      conditions: [{ type: 'Ready', status: true, reason: 'Up' }],
    });
  });
  const stop = new AbortController();
  const running = manager.run({ signal: stop.signal, handleSignals: false });
  onTestFinished(() => {
    stop.abort();
    return running;
  });
  await kube.create(App, { metadata: { name: 'a', labels: { 'example.com/team': 'web' } }, spec: { color: 'red' } });
  await kube.create(App, { metadata: { name: 'b' }, spec: { color: 'blue' } });

  await kube.patch(App, 'a', { spec: { replicas: 3 } }, { subresource: 'scale' });
  await expect
    .poll(async () => (await kube.get(App, 'a')).status)
    .toMatchObject({
      observedGeneration: 2,
      conditions: [
        { type: 'example.com/Seen', observedGeneration: 2 },
        { type: 'Ready', status: 'True', observedGeneration: 2 },
      ],
    });
  expect(await checkSchema(App, await kube.get(App, 'a'), 'status')).toEqual([]);
  expect(await kube.subresource(App, 'a', 'scale')).toMatchObject({ status: { replicas: 3, selector: 'app=a' } });
  expect((await kube.list(App, { fieldSelector: 'spec.color=blue' })).items).toMatchObject([
    { metadata: { name: 'b' } },
  ]);

  const kubectl = new Spawned(
    plane.binaries.kubectl,
    ['get', `ap.${App.group}`, 'a', '--cache-dir', `${plane.kubeconfig}.${App.group}`],
    { kubeconfig: plane.kubeconfig },
  );
  expect((await kubectl.exited).stdout).toMatch(/^NAME +REPLICAS +READY +TEAM +AGE\na +3 +True +web +\d+[sm]/);
  const { spec } = await kube.get(CustomResourceDefinition, `apps.${App.group}`);
  expect(spec.names).toMatchObject({ shortNames: ['ap'], categories: ['shop'] });
  expect(spec.versions[0].schema.openAPIV3Schema).toMatchObject({
    description: 'A web app.',
    properties: { spec: { properties: { color: { description: 'Its color.' } } } },
  });
});

test('CEL rules hold on a field, across a change and on the whole object, and list-maps merge by their keys', async () => {
  const rules = (rule: string, message: string): object => ({ 'x-kubernetes-validations': [{ rule, message }] });
  const App = define({
    spec: z
      .object({
        min: z.int().default(0),
        max: z.int().default(9),
        zone: z.string().max(9).default('a').meta(rules('self == oldSelf', 'cannot change')),
        ports: z
          .array(z.object({ name: z.string(), port: z.int() }))
          .meta({ 'x-kubernetes-list-map-keys': ['name'] })
          .optional(),
      })
      .meta(rules('self.min <= self.max', 'min is above max')),
    rules: [{ rule: 'self.metadata.name != self.spec.zone', message: 'named like its zone' }],
  });
  await install(kube, App);
  expect((await dryRun(kube, App, { min: 10, zone: 'b' })).refusal).toContain('min is above max');
  expect((await dryRun(kube, App, {})).refusal).toContain('named like its zone');
  const apply = (name: string) =>
    kube.apply(App, { metadata, spec: { zone: 'b', ports: [{ name, port: 1 }] } }, { fieldManager: name });
  await apply('one');
  expect((await apply('two')).spec.ports.map(({ name }) => name)).toEqual(['one', 'two']);
  await expect(kube.patch(App, 'a', { spec: { zone: 'c' } })).rejects.toThrow('cannot change');
});

test('several versions share one CRD, and the oldest is stored', async () => {
  const spec = z.object({ n: z.int().default(1) });
  const V2 = define({ version: 'v2alpha1', spec });
  const V1 = define({ group: V2.group, spec, deprecated: 'use v2alpha1' });
  const V3 = define({ group: V2.group, version: 'v3', spec, served: false });
  await install(kube, V2, V1, V3);
  await kube.create(V2, { metadata, spec: { n: 2 } });
  expect(await kube.get(V1, 'a')).toMatchObject({ apiVersion: V1.apiVersion, spec: { n: 2 } });
  await expect(kube.get(V3, 'a')).rejects.toMatchObject({ code: 404 });
  expect(await kube.get(CustomResourceDefinition, `apps.${V1.group}`)).toMatchObject({
    spec: { versions: [{ deprecated: true, deprecationWarning: 'use v2alpha1' }, {}, {}] },
    status: { storedVersions: ['v1'] },
  });
});

const job = embedded('batchv1.JobTemplateSpec');

test.each([
  ['Zod', z.object({ job: z.custom(job).describe('The Job.') })],
  ['Valibot', toStandardJsonSchema(v.object({ job: v.pipe(v.custom(job), v.description('The Job.')) }))],
])('a Job template embedded with %s is checked, keeps its metadata and merges containers by name', async (_, spec) => {
  const App = define({ spec });
  await install(kube, App);
  const labelled = { labels: { a: 'b' }, annotations: { c: 'd' } };
  const specWith = (...containers: object[]): object => ({
    job: { metadata: labelled, spec: { template: { metadata: labelled, spec: { containers } } } },
  });
  const one = {
    name: 'one',
    resources: { limits: { cpu: 1, memory: '1.5Gi' } },
    livenessProbe: { tcpSocket: { port: 'web' } },
  };
  await kube.apply(App, { metadata, spec: specWith(one) }, { fieldManager: 'one' });
  const two = specWith({ name: 'two', ports: [{ containerPort: 80 }] });
  const merged = await kube.apply(App, { metadata, spec: two }, { fieldManager: 'two' });
  expect(merged.spec).toEqual(specWith(one, { name: 'two', ports: [{ containerPort: 80, protocol: 'TCP' }] }));
  expect(await checkSchema(App, merged, 'spec')).toEqual([]);

  expect((await dryRun(kube, App, {})).refusal).toContain('spec.job: Required');
  expect((await dryRun(kube, App, specWith({ image: 'x' }))).refusal).toContain('containers[0].name: Required');
  const { refusal } = await dryRun(kube, App, specWith({ name: 'a', resources: { limits: { memory: '1 GB' } } }));
  expect(refusal).toContain('limits.memory');
});

test('the server accepts the schema of every type that can be embedded', async () => {
  const names = Object.keys(JSON.parse(EMBEDDED_SCHEMAS));
  const outermost = names.filter((name) => !EMBEDDED_SCHEMAS.includes(`"$ref":"${name}"`));
  const fields = outermost.map((name) => [name, z.custom(embedded(name)).optional()]);
  const App = define({ spec: z.object(Object.fromEntries(fields)) });
  await install(kube, App);
  const service = { 'corev1.ServiceSpec': { ports: [{ port: 80, protocol: 'UDP', targetPort: 'dns' }] } };
  expect(await dryRun(kube, App, service)).toEqual({ spec: service });
});
