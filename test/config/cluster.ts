import { readFileSync } from 'node:fs';
import { ConfigMap, connect, InformerFactory, ServiceAccount } from 'kinform';
import { onTestFinished } from 'vitest';
import { parse } from 'yaml';
import { freshNamespace, lastingPlane, uniqueName } from '../support/plane.ts';
import { Spawned } from '../support/process.ts';
import { base64, scratch } from './fixtures.ts';

export const plane = await lastingPlane();
export const admin = await plane.connect();
export const namespace = await freshNamespace(admin, 'config');

/** The kubeconfig entries of the control plane and of its administrator. */
export const cluster = { server: plane.url, 'certificate-authority-data': base64(plane.ca) };
export const adminUser = userOf(plane);

export function userOf({ kubeconfig }) {
  return parse(readFileSync(kubeconfig, 'utf8')).users[0].user;
}

/** A new service account, with a token that the server issued. */
export async function account() {
  const created = await admin.create(ServiceAccount, { metadata: { namespace, name: uniqueName('account') } });
  const { status } = await admin.subresource(ServiceAccount, created, 'token', { body: { spec: {} } });
  return { token: status.token, username: `system:serviceaccount:${namespace}:${created.metadata.name}` };
}

/** A client that lasts for one test. */
export async function open(options) {
  const kube = await connect(options);
  onTestFinished(() => kube.close());
  return kube;
}

const REVIEWS = '/apis/authentication.k8s.io/v1/selfsubjectreviews';

/** Who the server takes a client for. */
export async function whoami(kube) {
  return (await kube.request({ path: REVIEWS, body: {} })).status.userInfo;
}

/** Who the server takes kubectl for, given these kubeconfig files. */
export async function kubectlWhoami(kubeconfig) {
  const env = { HOME: scratch().directory };
  const run = new Spawned(plane.binaries.kubectl, ['auth', 'whoami', '-o', 'json'], { kubeconfig, env });
  const { code, stdout, stderr } = await run.exited;
  if (code !== 0) throw new Error(`kubectl failed: ${stderr}`);
  return JSON.parse(stdout).status.userInfo;
}

/** Resolves once an informer on `kube` has synced and then heard of a new object through its watch. */
export async function watchOneChange(kube) {
  const factory = new InformerFactory(kube, { namespaces: [namespace] });
  const maps = factory.informer(ConfigMap);
  await factory.start();
  const created = await admin.create(ConfigMap, { metadata: { namespace, name: uniqueName() } });
  await maps.waitFor(created, Boolean);
  const { freshness } = maps;
  await factory.stop();
  return freshness;
}
