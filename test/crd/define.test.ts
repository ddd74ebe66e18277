import { CustomResourceDefinition, crdOf, defineResource } from 'kinform';
import { expect, test } from 'vitest';
import { z } from 'zod';
import { freshNamespace, sharedPlane, uniqueName } from '../support/plane.ts';

test('the server fills in the defaults of a defined resource', async () => {
  const kube = await (await sharedPlane()).connect();
  const names = { group: `${uniqueName()}.example.com`, kind: 'App', plural: 'apps', namespaced: true };
  const App = defineResource({ ...names, version: 'v1', spec: z.object({ image: z.string(), n: z.int().default(1) }) });
  await kube.create(CustomResourceDefinition, crdOf(App));
  const metadata = { namespace: await freshNamespace(kube), name: 'a' };
  await expect.poll(async () => (await kube.create(App, { metadata, spec: { image: 'x' } })).spec.n).toBe(1);
});
