// What a manager says, at its start and afterwards.
import { ConfigMap, Event, Manager, PreflightError, resource, Secret, Service, ServiceAccount } from 'kinform';
import { expect, test, vi } from 'vitest';
import { freshNamespace, uniqueName } from '../support/plane.ts';
import { spawnTs } from '../support/process.ts';
import { admin, customKind, elected, onDemand, plane, setUp, userWho } from './harness.ts';

const Widget = await customKind();

async function talkative(names, env) {
  const namespace = await freshNamespace(admin);
  for (const name of names) await admin.create(Secret, { metadata: { namespace, name } });
  const proxy = await plane.proxy();
  const operator = spawnTs(new URL('talkative.ts', import.meta.url), [namespace], {
    kubeconfig: proxy.kubeconfig,
    env,
  });
  return { namespace, proxy, operator };
}

test("with no logger, stderr has failures with the user's stack, the context's lines, outages and leadership", async () => {
  const { namespace, proxy, operator } = await talkative(['awaited', 'forgotten', 'nested']);
  for (const name of ['awaited', 'forgotten', 'nested']) {
    await operator.waitFor(`ERROR a reconcile failed: secret ${namespace}/${name}: InvalidError`);
  }
  proxy.reset();
  await operator.waitFor(/WARN the watch is down.*INFO the watch is up again/s);
  const { code, stdout, stderr } = await operator.kill('SIGTERM');
  await proxy.stop();
  expect([code, stdout, stderr.match(/ERROR/g).length, stderr.includes('DEBUG')]).toEqual([0, '', 3, false]);
  expect(stderr).toMatch(
    /awaited: InvalidError.*\n( +at .*\n)*? +at async usersHelper .*\n +at async .*usersReconciler/,
  );
  expect(stderr).toContain(`INFO working: secret ${namespace}/awaited step=1\n`);
  expect(stderr).toContain('INFO became the leader');
});

test('a rejection that has nothing to do with the context still ends the process', async () => {
  const { proxy, operator } = await talkative(['unrelated']);
  expect(await operator.exited).toMatchObject({ code: 1, stderr: expect.stringContaining('Error: a bug') });
  await proxy.stop();
});

test('at debug level each run logs its reasons, writes, outcome and duration', async () => {
  const { namespace, proxy, operator } = await talkative(['fine'], { KINFORM_LOG_LEVEL: 'debug' });
  const line = (reason, result) =>
    new RegExp(
      `DEBUG a reconcile ended: secret ${namespace}/fine reasons=.*${reason}.* writes=.*apply ConfigMap ${namespace}/child: ${result}.* outcome=success durationMs=\\d`,
    );
  await operator.waitFor(line('initial', 'done'));
  await operator.waitFor(line('own: true', 'skipped'));
  expect((await operator.kill('SIGTERM')).code).toBe(0);
  await proxy.stop();
  vi.stubEnv('KINFORM_LOG_LEVEL', 'verbose');
  expect(() => new Manager(admin)).toThrow('KINFORM_LOG_LEVEL is one of');
});

test('a failure that is not awaited goes to onError with its controller and key, and one that is caught does not', async () => {
  const heard = [];
  const { manager, make, start, namespace } = await setUp({
    onError: (error, source) => heard.push([error.name, source]),
  });
  const run = onDemand(manager.controller(Widget));
  const widget = await make(Widget, 'w');
  await start();
  await run(widget, async (ctx) => {
    const early = ctx.patch(ConfigMap, 'absent', {});
    await ctx.patch(ConfigMap, 'absent', {}).catch(() => {});
    await ctx.setStatus({ n: 1 });
    await early.catch(() => {});
    ctx.setStatus({ n: Number.NaN });
    ctx.apply(ConfigMap, { metadata: { name: 'NOT_VALID' } });
  });
  const source = { controller: 'widget', key: `${namespace}/w` };
  await expect
    .poll(() => heard)
    .toEqual([
      ['UsageError', source],
      ['InvalidError', source],
    ]);
});

test('a child without owns, a misspelt namespace and a wrong kind get one warning each', async () => {
  const [namespace, empty] = await Promise.all([freshNamespace(admin), freshNamespace(admin)]);
  const misspelt = uniqueName();
  const { manager, make, start, logged } = await setUp({ namespace, namespaces: [namespace, misspelt, empty] });
  const run = onDemand(
    manager
      .controller(Widget)
      .owns(Secret)
      .reads(resource({ ...ServiceAccount, kind: 'Serviceaccount' })),
  );
  const widget = await make(Widget, 'w');
  await start();
  for (const name of ['a', 'b']) {
    await run(widget, (ctx) => Promise.all([ConfigMap, Secret].map((kind) => ctx.apply(kind, { metadata: { name } }))));
  }
  await expect
    .poll(() =>
      logged('warn')
        .map(({ message }) => message)
        .sort(),
    )
    .toEqual([
      expect.stringContaining('add .owns(ConfigMap)'),
      'the descriptor of serviceaccounts has kind: "Serviceaccount", but the server says "ServiceAccount"',
      `the namespace "${misspelt}" is watched, but does not exist`,
    ]);
});

test('a misspelt namespace is found by a user who may not read namespaces', async () => {
  const user = await userWho([undefined], Widget, [{ apiGroups: [''], resources: ['events'], verbs: ['create'] }]);
  const misspelt = uniqueName();
  const { manager, start, logged } = await setUp({ user, namespaces: ['default', misspelt], preflight: true });
  manager.controller(Widget).reconcile(() => {});
  await start();
  await expect.poll(() => logged('warn')).toMatchObject([{ namespace: misspelt }]);
});

test('the preflight asks once for each verb and once for each namespace, and names what one namespace lacks', async () => {
  const namespaces = await Promise.all(Array.from({ length: 12 }, () => freshNamespace(admin)));
  const rules = [{ apiGroups: [''], resources: ['configmaps', 'secrets', 'services'], verbs: ['*'] }];
  const user = await userWho(namespaces.slice(1), Widget, rules);
  const { manager, run, writes } = await setUp({ user, namespaces, preflight: true });
  manager
    .controller(Widget)
    .owns(ConfigMap)
    .owns(Secret)
    .owns(Service)
    .reconcile(() => {});
  const error = await run().catch((thrown) => thrown);
  expect(error).toBeInstanceOf(PreflightError);
  expect(error.message).toMatch(new RegExp(`may not list widgets\\S* in namespace "${namespaces[0]}".*and 9 more`));
  expect([writes('selfsubjectaccessreviews').length, writes('selfsubjectrulesreviews').length]).toEqual([19, 12]);
});

test('where an authorizer cannot list its rules, the preflight asks about each verb', async () => {
  const namespace = await freshNamespace(admin);
  const { manager, proxy, start } = await setUp({
    namespace,
    user: await userWho([namespace], Widget, []),
    preflight: true,
  });
  const fault = proxy.inject({
    match: 'rulesreviews',
    respond: { status: 201, body: { status: { incomplete: true } } },
  });
  manager.controller(Widget).reconcile(() => {});
  await start();
  expect(fault.hits).toBe(1);
});

test('the preflight honours resourceNames', async () => {
  const namespace = await freshNamespace(admin);
  const user = await userWho([namespace], Widget, [
    { apiGroups: [''], resources: ['secrets'], resourceNames: ['tls'], verbs: ['list', 'watch'] },
    { apiGroups: [''], resources: ['configmaps'], verbs: ['list', 'watch', 'create'] },
    { apiGroups: [''], resources: ['configmaps'], resourceNames: ['settings'], verbs: ['patch'] },
  ]);
  const attempt = async (scope) => {
    const setup = await setUp({ namespace, user, preflight: true });
    setup.manager
      .controller(Widget)
      .owns(ConfigMap)
      .reads(Secret, scope)
      .reconcile(() => {});
    return setup.start();
  };
  await attempt({ fieldSelector: 'metadata.name=tls' });
  await expect(attempt({ fieldSelector: 'metadata.name=other' })).rejects.toThrow('may not list secrets "other"');
  await expect(attempt({})).rejects.toThrow('may not list secrets in');
});

test('a rule with resourceNames does not pass for the right to create the Lease', async () => {
  const namespace = await freshNamespace(admin);
  const rule = {
    apiGroups: ['coordination.k8s.io'],
    resources: ['leases'],
    resourceNames: ['lock'],
    verbs: ['get', 'create', 'update'],
  };
  const { run } = await elected({ namespace, user: await userWho([namespace], Widget, [rule]), preflight: true });
  await expect(run()).rejects.toThrow('may not create leases');
});

test('an Event can be about another object, and is recorded under a Role that names only events.k8s.io', async () => {
  const namespace = await freshNamespace(admin);
  const user = await userWho([namespace], Widget, [
    { apiGroups: ['events.k8s.io'], resources: ['events'], verbs: ['create'] },
  ]);
  const { manager, make, start, all, errors, writes } = await setUp({ namespace, user });
  const run = onDemand(manager.controller(Widget));
  const [widget, about] = [await make(Widget, 'w'), await make(Secret, 's')];
  await start();
  await run(widget, (ctx) => {
    ctx.event({ reason: 'Own', message: 'é'.repeat(2000) });
    ctx.event({ reason: 'Other', message: 'text', about });
    expect(() => ctx.event({ reason: 'Cut', message: '', about: { metadata: about.metadata } })).toThrow(
      'apiVersion and kind',
    );
  });
  await expect
    .poll(() => all(Event))
    .toMatchObject([
      { reason: 'Other', involvedObject: { kind: 'Secret', uid: about.metadata.uid } },
      { reason: 'Own', message: 'é'.repeat(512), involvedObject: { kind: 'Widget' } },
    ]);
  expect([errors, writes('/api/v1').length]).toEqual([[], 1]);
});
