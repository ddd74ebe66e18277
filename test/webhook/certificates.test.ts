import { X509Certificate } from 'node:crypto';
import { mkdir, rename, symlink, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import {
  ConfigMap,
  CustomResourceDefinition,
  MutatingWebhookConfiguration,
  Secret,
  ValidatingWebhookConfiguration,
} from 'kinform';
import { FakeClock } from 'kinform/testing';
import { expect, onTestFinished, test, vi } from 'vitest';
import { freshNamespace, uniqueName } from '../support/plane.ts';
import {
  authorityOf,
  deployBehindRelay,
  launch,
  newManager,
  ownPlane,
  post,
  reviewOf,
  twoVersions,
} from './support.ts';

const { plane, kube } = await ownPlane();
const MINUTE = 60_000;
const OVERLAP = 1.5 * MINUTE + 1000;
const certificatesIn = (data) => Object.keys(data).filter((key) => key.endsWith('.crt'));
const fingerprints = (pem) =>
  (pem.match(/-----BEGIN.+?END CERTIFICATE-----/gs) ?? []).map((one) => new X509Certificate(one).fingerprint).sort();

/** An operator with both types of webhook and a conversion, deployed under its own Roles. Its CAs last 15 minutes. */
async function deployed() {
  const { V1, V2, converters } = twoVersions();
  const place = { name: uniqueName('op'), namespace: await freshNamespace(kube) };
  const { name, namespace } = place;
  const declare = async (client, webhooks) => {
    const made = await newManager(client, {
      probes: { host: '127.0.0.1', port: 0 },
      // The clock jumps by minutes, which must not cost a replica its Lease or its start.
      leaderElection: { name, leaseDurationMs: 600 * MINUTE },
      syncTimeoutMs: 600 * MINUTE,
      webhooks: { ...place, certificateLifetimeMs: 15 * MINUTE, ...webhooks },
    });
    made.manager
      .webhook(V2)
      .mutate((object) => ({ ...object, spec: { ...object.spec, color: 'red' } }))
      .validate(() => {});
    made.manager
      .conversion(V1, V2, converters)
      .controller(V2)
      .reconcile(() => {});
    return made;
  };
  const { relay, manifests, account } = await deployBehindRelay(plane, await declare(kube));
  const clock = new FakeClock(Date.now());
  const probe = (manager, path) =>
    fetch(`http://127.0.0.1:${manager.ports.probes}${path}`).then(({ status }) => status);
  /** As a Service does, the relay sends to a replica only once its readiness probe passes. */
  const startReplica = async (via = account, webhooks = {}) => {
    const client = await via.connect({ clock });
    const { manager, logs } = await declare(client, webhooks);
    const run = launch(manager);
    await Promise.race([run.done, expect.poll(() => probe(manager, '/readyz/webhooks')).toBe(200)]);
    relay.targets.push(manager.ports.webhooks);
    return { manager, client, logs, run, port: manager.ports.webhooks };
  };
  const bundles = async () => {
    const [crd, ...configurations] = await Promise.all([
      kube.get(CustomResourceDefinition, `widgets.${V1.group}`),
      kube.get(MutatingWebhookConfiguration, name),
      kube.get(ValidatingWebhookConfiguration, name),
    ]);
    return [crd.spec.conversion.webhook, ...configurations.map(({ webhooks }) => webhooks[0])].map(({ clientConfig }) =>
      atob(clientConfig.caBundle ?? ''),
    );
  };
  /** Waits until the Secret has these certificates and every bundle has the same, and returns the Secret's data. */
  const published = async (...keys) => {
    let data = {};
    await expect
      .poll(async () => {
        data = await authorityOf(kube, place);
        const trusted = String(fingerprints([...new Set(keys.map((key) => data[key]))].join('')));
        return [certificatesIn(data), (await bundles()).map((bundle) => String(fingerprints(bundle)) === trusted)];
      })
      .toEqual([keys, [true, true, true]]);
    return data;
  };
  const trusts = (ca, { port }) =>
    post({ port, ca, servername: `${name}.${namespace}.svc`, path: '/' }, '').then(
      () => true,
      () => false,
    );
  const create = () =>
    kube.create(V2, { metadata: { namespace, generateName: 'w' }, spec: { shape: { size: 1 } } }, { retry: false });
  const works = () => expect.poll(async () => (await create()).spec.color).toBe('red');
  /** Bursts make the API server open new connections. Resolves `stop` with the count of successes and the failures. */
  const load = () => {
    const result = { created: 0, failures: [] };
    let isRunning = true;
    const running = (async () => {
      while (isRunning)
        await Promise.all(
          Array.from({ length: 12 }, () =>
            create().then(
              () => result.created++,
              ({ message }) => result.failures.push(message),
            ),
          ),
        );
    })();
    const stop = async () => {
      isRunning = false;
      await running;
      return result.failures;
    };
    onTestFinished(stop);
    const more = async () => {
      const wanted = result.created + result.failures.length + 24;
      await expect.poll(() => result.created + result.failures.length).toBeGreaterThanOrEqual(wanted);
    };
    return { more, stop };
  };
  /** Moves time to the next step of a rotation, which leaves these certificates in the Secret. */
  const advanceTo = async (...keys) => {
    const { 'ca.crt': current } = await authorityOf(kube, place);
    const renewal = Date.parse(new X509Certificate(current).validTo) - 5 * MINUTE + 1000;
    const step = async () => {
      await clock.advance(keys.includes('next.crt') ? Math.max(0, renewal - clock.now()) : OVERLAP);
      await expect.poll(async () => certificatesIn(await authorityOf(kube, place)), { timeout: 10_000 }).toEqual(keys);
    };
    // An overlap is counted from when a replica has seen its bundle published, which can be just after we have.
    await step().catch(step);
    return published(...keys);
  };
  return {
    ...place,
    V1,
    V2,
    relay,
    manifests,
    account,
    clock,
    probe,
    startReplica,
    bundles,
    published,
    advanceTo,
    trusts,
    works,
    load,
  };
}

test('two replicas rotate their authority twice under load with no failed request, and trust always overlaps', async () => {
  const { startReplica, published, advanceTo, bundles, trusts, works, load } = await deployed();
  const replicas = await Promise.all([startReplica(), startReplica()]);
  let current = (await published('ca.crt'))['ca.crt'];
  const allServe = (ca) =>
    expect.poll(() => Promise.all(replicas.map((replica) => trusts(ca, replica)))).toEqual([true, true]);
  await works();
  const traffic = load();
  for (let rotation = 0; rotation < 2; rotation++) {
    const prepared = await advanceTo('ca.crt', 'next.crt');
    // An API server that has yet to see the new bundle still accepts both replicas.
    await allServe(current);
    await traffic.more();
    const trusted = await bundles();
    const promoted = await advanceTo('ca.crt', 'previous.crt');
    expect([promoted['ca.crt'], promoted['previous.crt'], await bundles()]).toEqual([
      prepared['next.crt'],
      current,
      trusted,
    ]);
    current = promoted['ca.crt'];
    await allServe(current);
    await traffic.more();
    await advanceTo('ca.crt');
    await traffic.more();
  }
  expect(await traffic.stop()).toEqual([]);
  expect(replicas.flatMap(({ logs }) => logs.filter(({ level }) => level === 'error'))).toEqual([]);
});

test('a deleted Secret becomes an ordinary rotation, and a wiped bundle is put back', async () => {
  const { name, namespace, startReplica, published, advanceTo, trusts, works, load } = await deployed();
  const replica = await startReplica();
  const old = (await published('ca.crt'))['ca.crt'];
  await works();
  const traffic = load();
  await kube.delete(Secret, { namespace, name: `${name}-webhook-ca` });
  expect((await published('ca.crt', 'next.crt', 'previous.crt'))['ca.crt']).toBe(old);
  await advanceTo('ca.crt', 'previous.crt');
  await traffic.more();
  await advanceTo('ca.crt');
  expect([await trusts(old, replica), await traffic.stop()]).toEqual([false, []]);

  const [ours] = (await kube.get(ValidatingWebhookConfiguration, name)).webhooks;
  const theirs = {
    ...ours,
    name: 'theirs.example.com',
    rules: [],
    clientConfig: { service: { namespace, name: 'other', port: 443 }, caBundle: btoa(old) },
  };
  await kube.patch(ValidatingWebhookConfiguration, name, {
    webhooks: [{ ...ours, clientConfig: { service: ours.clientConfig.service } }, theirs],
  });
  await published('ca.crt');
  expect((await kube.get(ValidatingWebhookConfiguration, name)).webhooks[1].clientConfig).toEqual(theirs.clientConfig);
});

test("a replica that was held up cannot publish an older bundle over another's newer one", async () => {
  const { name, account, startReplica, published, advanceTo } = await deployed();
  const proxy = await plane.proxy({ user: account });
  const slow = await startReplica(proxy);
  await published('ca.crt');
  // The slow replica is held just after it has read the Secret, with a bundle to put back.
  let [release, sawWiped] = [null, false];
  const client = Object.getPrototypeOf(kube);
  const { get } = client;
  const spy = vi.spyOn(client, 'get').mockImplementation(async function (resource, ...rest) {
    const object = await get.call(this, resource, ...rest);
    if (this.server !== slow.client.server) return object;
    if (resource === ValidatingWebhookConfiguration) sawWiped = !object.webhooks[0].clientConfig.caBundle;
    if (resource === Secret && sawWiped && !release) await new Promise((resolve) => (release = resolve));
    return object;
  });
  onTestFinished(() => {
    spy.mockRestore();
    release?.();
  });
  await kube.patch(ValidatingWebhookConfiguration, name, [
    { op: 'add', path: '/webhooks/0/clientConfig/caBundle', value: '' },
  ]);
  await expect.poll(() => release).not.toBeNull();
  await startReplica();
  await advanceTo('ca.crt', 'next.crt');
  const versions = () =>
    kube.get(ValidatingWebhookConfiguration, name).then(({ metadata }) => metadata.resourceVersion);
  const [newer, sent] = [await versions(), proxy.requests.length];
  release();
  const secretReads = () =>
    proxy.requests.slice(sent).filter(({ path, watch, status }) => path.includes('/secrets/') && !watch && status);
  await expect.poll(() => secretReads().length).toBeGreaterThan(0);
  expect([await versions(), slow.logs.filter(({ level }) => level === 'error')]).toEqual([newer, []]);
});

test('of two replicas that find no authority, the slower takes that of the faster', async () => {
  const slow = await newManager(kube);
  const { name, namespace } = slow;
  const fast = await newManager(kube, { webhooks: { name, namespace } });
  let release = null;
  const client = Object.getPrototypeOf(kube);
  const { patch } = client;
  const spy = vi.spyOn(client, 'patch').mockImplementation(async function (resource, ...rest) {
    if (resource === Secret && rest[1].data && !release) await new Promise((resolve) => (release = resolve));
    return patch.call(this, resource, ...rest);
  });
  onTestFinished(() => spy.mockRestore());
  const run = launch(slow.manager);
  await expect.poll(() => release).not.toBeNull();
  await launch(fast.manager).ready();
  const first = await authorityOf(kube, slow);
  release();
  await run.ready();
  expect(await authorityOf(kube, slow)).toEqual(first);
});

test('a replica that finds no Secret keeps the old authority trusted, since another may still serve it', async () => {
  const { name, namespace, startReplica, published } = await deployed();
  const first = await startReplica();
  const old = (await published('ca.crt'))['ca.crt'];
  await first.run.stop();
  await kube.delete(Secret, { namespace, name: `${name}-webhook-ca` });
  await startReplica();
  expect((await authorityOf(kube, { name, namespace }))['previous.crt']).toBe(old);
  await published('ca.crt', 'previous.crt');
});

test('a manager that has stopped leaves no timer for the next rotation', async () => {
  const clock = new FakeClock(Date.now());
  const { manager } = await newManager(await plane.connect({ clock }));
  const run = launch(manager);
  await run.ready();
  await expect.poll(() => clock.pending).toBeGreaterThan(0);
  await run.stop();
  expect(clock.pending).toBe(0);
});

test('a replica is sent requests before its converted cache syncs, and goes on answering while its Service forgets it', async () => {
  const { name, namespace, V2, manifests, relay, probe, startReplica, works } = await deployed();
  const first = await startReplica();
  await works();
  await first.run.stop();
  relay.targets = [];
  // The server has forgotten the converted objects, and cannot list them until a webhook answers.
  await plane.restart();
  const second = await startReplica(undefined, { shutdownDelayMs: 10 * MINUTE });
  await second.run.ready();
  const { containers } = manifests.find(({ kind }) => kind === 'Deployment').spec.template.spec;
  expect(containers[0].readinessProbe.httpGet.path).toBe('/readyz/webhooks');

  void second.run.stop();
  await expect.poll(() => second.manager.isLeader).toBe(false);
  expect(await probe(second.manager, '/readyz/webhooks')).toBe(503);
  await works();
  const ca = (await authorityOf(kube, { name, namespace }))['ca.crt'];
  const to = {
    port: second.port,
    ca,
    servername: `${name}.${namespace}.svc`,
    path: `/validate-${V2.group.replaceAll('.', '-')}-v2-widget`,
  };
  const { status, headers } = await post(
    { ...to, headers: { connection: 'keep-alive' } },
    reviewOf(V2, { metadata: {} }),
  );
  expect([status, headers.connection]).toEqual([200, 'close']);
  await second.client.close();
});

test('a Secret with something else under its keys stops the start, and is left as it is', async () => {
  const { manager, name, namespace } = await newManager(kube);
  manager.webhook(ConfigMap).validate(() => {});
  const secret = await kube.create(Secret, {
    metadata: { namespace, name: `${name}-webhook-ca` },
    data: { 'ca.key': btoa('hunter2') },
  });
  const error = await launch(manager).done.catch((error) => error);
  expect([error.name, error.message.includes('hunter2')]).toEqual(['ConfigError', false]);
  expect(error.message).toContain(`ca.crt and ca.key in the Secret ${namespace}/${name}-webhook-ca`);
  expect(await kube.get(Secret, secret)).toEqual(secret);
});

test("files that are mounted as cert-manager's are served and followed, and no Secret is made", async () => {
  const folder = join(plane.dir, uniqueName('tls'));
  // The kubelet writes a Secret into a new folder, and then swaps one link.
  const mount = async () => {
    const [{ cert, key }, version] = [await plane.servingCertificate(), uniqueName('..v')];
    await mkdir(join(folder, version), { recursive: true });
    for (const [file, text] of Object.entries({ 'tls.crt': cert, 'tls.key': key, 'ca.crt': plane.ca }))
      await writeFile(join(folder, version, file), text);
    await symlink(version, join(folder, '..new'));
    await rename(join(folder, '..new'), join(folder, '..data'));
    return new X509Certificate(cert).fingerprint;
  };
  await mount();
  const [certFile, keyFile, caFile] = ['tls.crt', 'tls.key', 'ca.crt'].map((file) => join(folder, '..data', file));
  const { manager, namespace } = await newManager(kube, {
    webhooks: { url: 'https://127.0.0.1', certFile, keyFile, caFile, reloadMs: 20 },
  });
  manager.webhook(ConfigMap, { objectSelector: 'files' }).mutate((map) => ({ ...map, data: { seen: 'yes' } }));
  await launch(manager).ready();
  const renewed = await mount();
  const served = async () =>
    (await post({ port: manager.ports.webhooks, ca: plane.ca, path: '/' }, '')).certificate.fingerprint;
  await expect.poll(served).toBe(renewed);
  expect((await kube.create(ConfigMap, { metadata: { namespace, name: 'a', labels: { files: '' } } })).data).toEqual({
    seen: 'yes',
  });
  expect((await kube.list(Secret, { namespace })).items).toEqual([]);
});

test('a replica whose certificate has expired is not ready', async () => {
  const { name, namespace, clock, probe, startReplica } = await deployed();
  const { manager } = await startReplica();
  await kube.patch(Secret, { namespace, name: `${name}-webhook-ca` }, { data: { 'ca.key': null } });
  clock.setWallTime(clock.now() + 16 * MINUTE);
  expect(await probe(manager, '/readyz/webhooks')).toBe(503);
});

test('a key that is given in place of its file is not quoted', async () => {
  const { cert, key } = await plane.servingCertificate();
  const { manager } = await newManager(kube, { webhooks: { certFile: 'tls.crt', keyFile: key + cert } });
  const { message, cause } = await launch(manager).done.catch((error) => error);
  expect([message, cause]).toEqual([
    'keyFile must be the path of a file, but it looks like the content of one',
    undefined,
  ]);
});

test("a key's body without its first and last line is not quoted either", async () => {
  const body = (await plane.servingCertificate()).key.split('\n').slice(1, -2).join('');
  const { manager } = await newManager(kube, { webhooks: { certFile: 'tls.crt', keyFile: body } });
  const { message, cause } = await launch(manager).done.catch((error) => error);
  expect([message, cause]).toEqual([expect.stringContaining('may be content in place of a path'), undefined]);
  expect(message).not.toContain(body.slice(-24));
});
