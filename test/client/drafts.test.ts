// What the server makes of the bodies that the client and a controller's context write.
import { inspect } from 'node:util';
import { ConfigMap, Deployment, Secret, UsageError } from 'kinform';
import { expect, test } from 'vitest';
import { admin, customKind, onDemand, setUp, workload } from '../controller/harness.ts';

const objectOf = (properties) => ({ type: 'object', properties });
const templateWith = (fields) => objectOf({ metadata: objectOf(fields) });
const status = objectOf({
  declared: templateWith({ creationTimestamp: { type: 'string' } }),
  undeclared: { type: 'array', items: templateWith({ name: { type: 'string' } }) },
});
const [Widget, Gadget] = await Promise.all([customKind(), customKind({ status, subresources: {} })]);

async function operator() {
  const setup = await setUp();
  const run = onDemand(setup.manager.controller(Widget).owns(ConfigMap).owns(Secret).owns(Deployment).owns(Gadget));
  await setup.make(Widget, 'w');
  await setup.start();
  return { ...setup, run: (act) => run(`${setup.namespace}/w`, act) };
}

test('fieldValidation reaches the server from every write', async () => {
  const { kube, namespace, make, run, writes } = await operator();
  const stored = await make(ConfigMap, 'stored');
  const named = (name) => ({ metadata: { namespace, name } });
  const strict = { fieldValidation: 'Strict' };
  const misspelt = (writer) => [
    () => writer.create(ConfigMap, { ...named('new'), dta: {} }, strict),
    () => writer.update(ConfigMap, { ...stored, dta: {} }, strict),
    () => writer.patch(ConfigMap, stored, { dta: { a: 'b' } }, strict),
  ];
  for (const write of misspelt(kube)) await expect(write()).rejects.toThrow('unknown field "dta"');
  await run(async (ctx) => {
    for (const write of misspelt(ctx)) await expect(write()).rejects.toThrow('unknown field "dta"');
    await ctx.apply(ConfigMap, named('child'), strict);
  });
  await kube.apply(ConfigMap, named('applied'), { fieldValidation: 'Warn' });
  await kube.create(ConfigMap, { ...named('new'), dta: {} }, { fieldValidation: 'Ignore' });
  const sent = writes('configmaps').map(({ query }) => query.fieldValidation);
  expect(sent.slice(-3)).toEqual(['Strict', 'Warn', 'Ignore']);
  await expect(kube.create(ConfigMap, named('x'), { fieldValidation: 'strict' })).rejects.toThrow(UsageError);
});

test('apply stores text that was cut inside an emoji as create does', async () => {
  const { namespace } = await setUp();
  const half = '🦀🦀'.slice(0, 3);
  const spec = { text: half, list: ['🦀'.slice(1)], [half]: 1, literal: '\\ud83e' };
  const created = await admin.create(Gadget, { metadata: { namespace, name: 'created' }, spec });
  const applied = await admin.apply(Gadget, { metadata: { namespace, name: 'applied' }, spec });
  expect(created.spec).toEqual({ text: '🦀\ufffd', list: ['\ufffd'], '🦀\ufffd': 1, literal: '\\ud83e' });
  expect(applied.spec).toEqual(created.spec);
});

test('apply drops a null creationTimestamp from templates as create does', async () => {
  const { namespace } = await setUp();
  const template = Object.freeze({ metadata: Object.freeze({ creationTimestamp: null }) });
  const draft = (name) => ({
    metadata: { namespace, name, creationTimestamp: null },
    status: { declared: template, undeclared: [template] },
  });
  const created = await admin.create(Gadget, draft('created'));
  expect((await admin.apply(Gadget, draft('applied'))).status).toEqual(created.status);
});

test('a status with half an emoji is sent once', async () => {
  const { run, writes } = await operator();
  const half = '🦀'.slice(0, 1);
  const conditions = [{ type: 'Ready', status: true, reason: 'Done', message: half }];
  for (let round = 0; round < 3; round++) await run((ctx) => ctx.setStatus({ [half]: half, list: [half], conditions }));
  expect(writes('/status')).toHaveLength(1);
});

test('ctx.apply sends half an emoji and a null creationTimestamp once, and then skips them', async () => {
  const { run, writes, read } = await operator();
  const half = '🦀'.slice(0, 1);
  const metadata = { name: 'c', creationTimestamp: null };
  const { template, ...spec } = workload();
  const printed = { ...template, metadata: { ...template.metadata, creationTimestamp: null } };
  const children = [
    [ConfigMap, { metadata, data: { a: half } }],
    [Secret, { metadata, stringData: { a: half } }],
    [Deployment, { metadata, spec: { ...spec, template: printed } }],
    [Gadget, { metadata, spec: { [half]: half, template: printed } }],
  ];
  for (let round = 0; round < 3; round++)
    await run((ctx) => Promise.all(children.map(([kind, body]) => ctx.apply(kind, body))));
  expect(
    writes()
      .map(({ path }) => path.split('/').at(-2))
      .sort(),
  ).toEqual(['configmaps', 'deployments', 'secrets', 'widgets']);
  expect(await read(ConfigMap, 'c')).toMatchObject({
    metadata: { creationTimestamp: expect.any(String) },
    data: { a: '\ufffd' },
  });
});

test("the refusal of a patch names the field, and does not quote the Secret's data", async () => {
  const { namespace } = await setUp();
  const data = { password: btoa('hunter2"'), large: btoa('x'.repeat(900_000)) };
  const secret = await admin.create(Secret, { metadata: { namespace, name: 's' }, data });
  for (const type of ['merge', 'strategic']) {
    for (const [patch, expected] of [
      [{ metadata: { lables: { a: 'b' } }, data }, 'unknown field "metadata.lables"'],
      [{ immutable: 'yes', data }, /bool/],
    ]) {
      const error = await admin
        .patch(Secret, secret, patch, { type, fieldValidation: 'Strict' })
        .catch((thrown) => thrown);
      const shown = inspect(error, { depth: null, maxStringLength: null });
      expect([shown.includes(data.password), shown.length < 10_000]).toEqual([false, true]);
      expect(error.message).toMatch(expected);
    }
  }
});
