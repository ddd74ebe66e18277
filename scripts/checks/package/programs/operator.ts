// An operator that reaches each package that kinform loads late. It has no top-level await, so it can be CommonJS.
import assert from 'node:assert/strict';
import { ConfigMap, connect, type Kube, Manager, PreflightError } from 'kinform';
import { PodProtector, Webhook } from 'kinform/protect';
import { attachControlPlane, type ControlPlaneAddress } from 'kinform/testing';
import { Counter, Registry } from 'prom-client';

/** Runs a manager until it has reconciled an object, and gives its metrics page. */
async function scrape(kube: Kube, registry?: Registry): Promise<string> {
  const manager = new Manager(kube, { metrics: { host: '127.0.0.1', port: 0, registry } });
  const stop = new AbortController();
  let page = '';
  manager.controller(ConfigMap).reconcile(async () => {
    page = await (await fetch(`http://127.0.0.1:${manager.ports.metrics}/metrics`)).text();
    stop.abort();
  });
  await manager.run({ signal: stop.signal });
  return page;
}

/** A new user has a certificate that the bundle signs, and no rights. */
async function failPreflight(address: ControlPlaneAddress): Promise<void> {
  const plane = await attachControlPlane(address);
  const user = await plane.addUser('nobody');
  await assert.rejects(scrape(await user.connect()), (error) => {
    return error instanceof PreflightError && /^kind: ClusterRole$/m.test(error.manifest);
  });
  await plane.stop();
}

/** The manager signs a certificate, and answers with a JSON Patch. */
async function mutate(kube: Kube): Promise<void> {
  const manager = new Manager(kube, {
    webhooks: { name: 'bundled', host: '127.0.0.1', port: 0, url: 'https://127.0.0.1' },
  });
  const stop = new AbortController();
  manager.webhook(ConfigMap, { objectSelector: 'bundled' }).mutate((map) => ({ ...map, data: { mutated: 'yes' } }));
  manager.add(async () => {
    const metadata = { namespace: 'default', name: 'bundled', labels: { bundled: '' } };
    assert.deepEqual((await kube.create(ConfigMap, { metadata }, { dryRun: true })).data, { mutated: 'yes' });
    stop.abort();
  });
  await manager.run({ signal: stop.signal });
}

async function main([kubeconfig, address = '']: string[]): Promise<void> {
  const kube = await connect({ kubeconfig });
  assert.match(await scrape(kube), /^process_cpu_seconds_total .*^controller_runtime_reconcile_total/ms);
  const registry = new Registry();
  new Counter({ name: 'own_total', help: 'A metric of the operator.', registers: [registry] }).inc();
  assert.match(await scrape(kube, registry), /^own_total 1.*^controller_runtime_reconcile_total/ms);
  await mutate(kube);
  await kube.close();
  await failPreflight(JSON.parse(address));
  assert.deepEqual([PodProtector.kind, typeof Webhook], ['PodProtector', 'function']);
  console.log('done');
}

void main(process.argv.slice(2));
