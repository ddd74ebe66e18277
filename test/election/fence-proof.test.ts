import {
  FenceError,
  LeaderElector,
  Lease,
  ResourceQuota,
  UsageError,
  ValidatingAdmissionPolicy,
  ValidatingAdmissionPolicyBinding,
} from 'kinform';
import { describe, expect, test, vi } from 'vitest';
import { TermFence } from '../../src/election/fence/fence.ts';
import { candidate, fencePlane, until } from './fence-support.ts';

const { plane, admin, hasPolicies, deploy, applyYaml } = await fencePlane();
vi.setConfig({ maxConcurrency: 10 });
const bindingIn = ({ manifests }) => manifests.find(({ kind }) => kind === ValidatingAdmissionPolicyBinding.kind);
const without = (unwanted) => (manifests) => manifests.filter(({ kind }) => kind !== unwanted);
const changing = (resource, fields) => (manifests) =>
  manifests.map((object) =>
    object.kind === resource.kind ? { ...object, spec: { ...object.spec, ...fields } } : object,
  );

/** What the start ends in: its error, or the first term. */
async function start(user, lease) {
  const leader = candidate(await user.connect(), lease);
  const outcome = await leader.term().catch((error) => error);
  await leader.stop().catch(() => {});
  return outcome;
}

test.skipIf(hasPolicies)('a server without admission policies fails the start', async () => {
  const error = await start(plane, { namespace: 'default', name: 'lock' });
  expect(error).toBeInstanceOf(FenceError);
  expect(error.message).toContain('Kubernetes 1.30');
});

// It comes first, since the server must have no other binding.
test.runIf(hasPolicies)(
  'a server that has stopped following Leases fails the start, although it refuses a made-up term',
  async (context) => {
    const operator = await deploy();
    const { user, lease } = operator;
    const fence = new TermFence(admin, lease);
    // The second proof leaves its annotation, as on the Lease of an operator that has run before.
    await fence.prove();
    await fence.prove();
    const guard = fence.bind(() => {}, { holder: 'nobody', acquireTime: 'never' });
    const probe = () =>
      admin.patch(Lease, lease, {}, { guard, dryRun: true, retry: false }).then(
        () => 200,
        ({ code }) => code,
      );
    await admin.delete(ValidatingAdmissionPolicyBinding, bindingIn(operator).metadata.name);
    await expect.poll(probe).toBe(200);
    await admin.create(ValidatingAdmissionPolicyBinding, bindingIn(operator));
    await expect.poll(probe).toBe(403);

    const error = await start(user, lease);
    await plane.restart();
    context.skip(!(error instanceof Error), 'this version of the server follows Leases again');
    expect(error.message).toMatch(/does not see the Lease as it is now.*restart the API servers/);
    expect((await admin.get(Lease, lease)).spec.holderIdentity).toBeUndefined();
    expect(await start(user, lease)).toHaveProperty('guard');
  },
);

// Each waits for some seconds before it gives up.
describe.runIf(hasPolicies).concurrent('the start fails with what to apply, and succeeds once that is applied', () => {
  const elsewhere = { namespaceSelector: { matchLabels: { fenced: 'yes' } } };
  const onlyLeases = { apiGroups: ['*'], apiVersions: ['*'], resources: ['leases'], operations: ['*'] };
  test.for([
    ['no policy', without(ValidatingAdmissionPolicy.kind), /ValidatingAdmissionPolicy "[^"]+" is missing/],
    ['no binding', without(ValidatingAdmissionPolicyBinding.kind), /Binding "[^"]+" is missing/],
    ['no cluster-wide rights', without('ClusterRoleBinding'), /cannot get resource "validatingadmissionpolic/],
    [
      'a policy that covers only Leases',
      changing(ValidatingAdmissionPolicy, { matchConstraints: { resourceRules: [onlyLeases] } }),
      /Policy "[^"]+" has been changed/,
    ],
    [
      'a binding that leaves out namespaces',
      changing(ValidatingAdmissionPolicyBinding, { matchResources: elsewhere }),
      /Binding "[^"]+" has been changed/,
    ],
    [
      'a binding that only audits',
      changing(ValidatingAdmissionPolicyBinding, { validationActions: ['Audit'] }),
      /Binding "[^"]+" has been changed/,
    ],
  ])('%s', async ([, edit, why], { expect }) => {
    const { user, lease } = await deploy({ edit });
    const error = await start(user, lease);
    expect(error).toBeInstanceOf(FenceError);
    expect(error.message).toMatch(why);
    expect(error.message).toContain(error.manifest);
    await applyYaml(error.manifest);
    expect(await start(user, lease)).toHaveProperty('guard');
  });

  test('a user who is no service account, and has its rights through a group', async ({ expect }) => {
    const viaGroup = (manifests) =>
      manifests.map((object) =>
        object.subjects ? { ...object, subjects: [{ kind: 'Group', name: 'ops team' }] } : object,
      );
    const { lease } = await deploy({ edit: viaGroup });
    const user = await plane.addUser('ann', { groups: ['ops team'] });
    const error = await start(user, lease);
    expect(error.message).toContain('cannot impersonate resource "users"');
    await applyYaml(error.manifest);
    expect(await start(user, lease)).toHaveProperty('guard');
  });

  test('a standby', async ({ expect }) => {
    const { user, lease } = await deploy({ edit: without(ValidatingAdmissionPolicy.kind) });
    const unfenced = candidate(await user.connect(), lease, { fence: false });
    await unfenced.term();
    const error = await start(user, lease);
    expect(error).toBeInstanceOf(FenceError);
    await applyYaml(error.manifest);
    const standby = candidate(await user.connect(), lease);
    await until(() => standby.elector.leader === unfenced.elector.identity);
    expect(unfenced.terms.map(({ signal }) => signal.aborted)).toEqual([false]);
    await unfenced.stop();
    await standby.term();
    await standby.stop();
  });

  test('a new term, if the binding was deleted after the start', async ({ expect }) => {
    // Another operator's binding keeps the server following Leases.
    const [operator] = await Promise.all([deploy(), deploy()]);
    const { user, lease } = operator;
    const first = candidate(await user.connect(), lease);
    await first.term();
    const standby = candidate(await user.connect(), lease);
    await until(() => standby.elector.leader);
    await admin.delete(ValidatingAdmissionPolicyBinding, bindingIn(operator).metadata.name);
    await first.stop();
    const error = await standby.term().catch((thrown) => thrown);
    expect(error).toBeInstanceOf(FenceError);
    expect([standby.terms, (await admin.get(Lease, lease)).spec.holderIdentity]).toEqual([[], '']);
    await applyYaml(error.manifest);
    expect(await start(user, lease)).toHaveProperty('guard');
  });
});

describe.runIf(hasPolicies)('the proof', () => {
  test('waits out an outage, and ends quietly at a shutdown', async () => {
    const { user, lease } = await deploy();
    const proxy = await plane.proxy({ user });
    const outage = proxy.inject({ match: 'dryRun', respond: { status: 503 } });
    const [stopped, patient] = [candidate(await proxy.connect(), lease), candidate(await proxy.connect(), lease)];
    await until(() => outage.hits >= 6);
    await stopped.stop();
    outage.remove();
    expect(await patient.term()).toHaveProperty('guard');
    await patient.stop();
  });

  test('outlasts credentials that are refused for a while at a new term', async () => {
    const { user, lease } = await deploy();
    const proxy = await plane.proxy({ user });
    const refused = proxy.inject({
      match: ({ query }) => query.dryRun && leader.elector.isLeader,
      respond: { status: 401 },
      times: 2,
    });
    const leader = candidate(await proxy.connect(), lease);
    expect(await leader.term()).toHaveProperty('guard');
    expect(refused.hits).toBe(2);
    await leader.stop();
  });

  test('works where a quota allows no further Lease', async () => {
    const { user, lease, namespace } = await deploy();
    await admin.create(Lease, { metadata: lease });
    const hard = { 'count/leases.coordination.k8s.io': '1' };
    const quota = await admin.create(ResourceQuota, { metadata: { namespace, name: 'one' }, spec: { hard } });
    await admin.patch(ResourceQuota, quota, { status: { hard, used: hard } }, { subresource: 'status' });
    const another = () =>
      admin.create(Lease, { metadata: { namespace, name: 'another' } }, { dryRun: true }).catch(String);
    await expect.poll(another).toMatch('exceeded quota');
    expect(await start(user, lease)).toHaveProperty('guard');
  });

  test('is repeated for a new term, which does not begin while the server admits a made-up one', async () => {
    const { user, lease } = await deploy();
    const proxy = await plane.proxy({ user });
    // As from a server that has not loaded the policy.
    const admitting = proxy.inject({
      match: ({ query }) => query.dryRun && leader.elector.isLeader,
      respond: { status: 201, body: {} },
    });
    const leader = candidate(await proxy.connect(), lease);
    await until(() => admitting.hits >= 4 || leader.terms.length > 0);
    expect(leader.terms).toEqual([]);
    admitting.remove();
    await leader.term();
    await leader.stop();
  });
});

test('a client that impersonates, and options that no policy could hold, are refused', async () => {
  const lease = { namespace: 'default', name: 'lock', fence: true };
  const kube = await plane.connect({ impersonate: { username: 'ann' } });
  await expect(new LeaderElector(kube, lease).run(() => {})).rejects.toThrow(/impersonates another user/);
  for (const bad of [{ fence: 'yes' }, { name: 'a") || ("' }, { namespace: 'a.b' }, { identity: 'é'.repeat(513) }]) {
    expect(() => new LeaderElector(admin, { ...lease, ...bad })).toThrow(UsageError);
  }
});
