import { pathToFileURL } from 'node:url';
import { CustomResourceDefinition } from 'kinform';
import { afterAll, expect, test } from 'vitest';
import { stringify } from 'yaml';
import { fromCluster, fromFile } from '../../src/cli/types/sources.ts';
import { uniqueName } from '../support/plane.ts';
import { kinformCli } from '../support/process.ts';
import { admin, namespace, plane } from './cluster.ts';
import { scratch } from './fixtures.ts';

const group = `${uniqueName()}.example.com`;
const version = (name, storage) => {
  const spec = { type: 'object', properties: { size: { type: 'string', enum: ['S', 'L'], description: 'Größe' } } };
  return { name, served: true, storage, schema: { openAPIV3Schema: { type: 'object', properties: { spec } } } };
};
const crd = {
  apiVersion: 'apiextensions.k8s.io/v1',
  kind: 'CustomResourceDefinition',
  metadata: { name: `shirts.${group}` },
  spec: {
    group,
    scope: 'Namespaced',
    names: { kind: 'Shirt', plural: 'shirts' },
    versions: [version('v1beta1', false), version('v1', true)],
  },
};
await plane.installCrd(crd);
afterAll(() => admin.delete(CustomResourceDefinition, crd));

const types = (...args) => kinformCli(['types', ...args], { kubeconfig: plane.kubeconfig });

test('a CRD gives the same module from the cluster, a Windows file and stdin, and its descriptor works', async () => {
  const files = scratch();
  const windows = Buffer.from(`\uFEFF${stringify(crd).replaceAll('\n', '\r\n')}`, 'utf16le');
  const piped = types('-f', '-');
  piped.child.stdin.end(JSON.stringify(crd));
  const runs = [types(`shirt.${group}`), types('-f', files.write('crd.yaml', windows)), piped];
  const [first, ...others] = await Promise.all(runs.map(({ exited }) => exited));
  expect(first).toMatchObject({ code: 0, stderr: '', stdout: expect.stringContaining('* Größe') });
  expect(others).toEqual([first, first]);

  const { Shirt } = await import(pathToFileURL(files.write('shirt.ts', first.stdout)).href);
  const created = await admin.create(Shirt, { metadata: { namespace, name: 'a' }, spec: { size: 'S' } });
  expect(created).toMatchObject({ apiVersion: `${group}/v1`, kind: 'Shirt', spec: { size: 'S' } });
});

test('a version in the name is the one described', async () => {
  expect((await fromCluster(admin, `shirts.v1beta1.${group}`, undefined)).resource.version).toBe('v1beta1');
});

test('a built-in kind, and a file with no CRD, are refused', async () => {
  await expect(fromCluster(admin, 'po', undefined)).rejects.toThrow('pods has no CRD; the built-in kinds are exported');
  const path = scratch().write('pod.yaml', { kind: 'Pod' });
  await expect(fromFile(path, undefined)).rejects.toThrow('pod.yaml" holds no CustomResourceDefinition');
});

test('a file given without -f is wrong usage, with nothing on stdout', async () => {
  const stderr = 'error: "crd.yaml" looks like a file; put -f before each file\n';
  expect(await types('crd.yaml').exited).toMatchObject({ code: 2, stdout: '', stderr });
});
