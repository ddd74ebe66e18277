// The types that `defineResource` gives. `npm run typecheck` compiles this file, and nothing runs it.
import { toStandardJsonSchema } from '@valibot/to-json-schema';
import {
  type batchv1,
  type Draft,
  defineResource,
  embedded,
  Job,
  type Kube,
  type KubeObject,
  type ObjectOf,
  type ReconcileContext,
  type Resource,
} from 'kinform';
import * as v from 'valibot';
import { z } from 'zod';

const names = { group: 'example.com', version: 'v1', kind: 'App', plural: 'apps', namespaced: true };
const job = embedded('batchv1.JobTemplateSpec');
const App = defineResource({
  ...names,
  spec: z.object({
    image: z.string(),
    ports: z.array(z.int()).default([]),
    job: z.custom<batchv1.JobTemplateSpec>(job).optional(),
  }),
  status: z.object({ url: z.string().optional() }),
});
const Other = defineResource({ ...names, spec: toStandardJsonSchema(v.object({ n: v.optional(v.number(), 1) })) });

export async function defaults(kube: Kube): Promise<number> {
  const app = await kube.create(App, { metadata: {}, spec: { image: 'a' } });
  const other = await kube.create(Other, { metadata: {}, spec: {} });
  await kube.create(App, app);
  // @ts-expect-error: a field without a default must be given
  await kube.create(App, { metadata: {}, spec: {} });
  // @ts-expect-error: objects are frozen
  app.spec.ports.push(1);
  return app.spec.ports.length + other.spec.n + (other.status?.observedGeneration ?? 0);
}

export async function reconcile(app: ObjectOf<typeof App>, ctx: ReconcileContext<ObjectOf<typeof App>>): Promise<void> {
  await ctx.create(Job, { metadata: { ...app.spec.job?.metadata }, spec: app.spec.job?.spec });
  await ctx.create(Other, { metadata: {}, spec: {} });
  await ctx.setStatus({ url: 'a', conditions: [{ type: 'Ready', status: true, reason: 'Up' }] });
  // @ts-expect-error: the status has no such field
  await ctx.setStatus({ uri: 'a' });
}

export function generic<T extends KubeObject>(kube: Kube, resource: Resource<T>, draft: Draft<T>): Promise<T> {
  return kube.create(resource, draft);
}
