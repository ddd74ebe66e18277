import { once } from 'node:events';
import { mkdir, mkdtemp, writeFile } from 'node:fs/promises';
import { type AddressInfo, connect, createServer } from 'node:net';
import { delimiter, dirname, join } from 'node:path';
import { pipeline } from 'node:stream';
import { Deployment, type Kube, Secret, ServiceAccount } from 'kinform';
import type { ControlPlaneHandle } from 'kinform/testing';
import { inject, vi } from 'vitest';
import which from 'which';
import { FREE_PORTS, page, portOf } from '../generator/support.ts';
import { kinformCli, Spawned } from '../support/process.ts';

export const NAMESPACE = 'kinform';

const { binaries, dir } = inject('plane');
export const HELM = which.sync('helm', {
  path: [dirname(binaries.apiServer), process.env.PATH].join(delimiter),
  nothrow: process.env.KINFORM_REQUIRE_HELM !== '1',
} as { path: string; nothrow: true });

export async function helm(args: string[], kubeconfig?: string) {
  const env = Object.fromEntries(
    ['HELM_CACHE_HOME', 'HELM_CONFIG_HOME', 'HELM_DATA_HOME', 'KUBECACHEDIR'].map((name) => [name, join(dir, 'helm')]),
  );
  const { code, stdout, stderr } = await new Spawned(`${HELM}`, [...args, '-n', NAMESPACE], { env, kubeconfig }).exited;
  if (code !== 0) throw new Error(`helm ${args.join(' ')}: ${stderr}`);
  return stdout;
}

/** A kubeconfig, as text, that holds a token of a component's service account. */
export async function kubeconfigOf(plane: ControlPlaneHandle, admin: Kube, component: string) {
  const { status } = await admin.subresource<{ status: { token: string } }>(
    ServiceAccount,
    `${NAMESPACE}/protect-${component}`,
    'token',
    { body: { apiVersion: 'authentication.k8s.io/v1', kind: 'TokenRequest', spec: {} } },
  );
  return JSON.stringify({
    'current-context': 'pod',
    clusters: [{ name: 'pod', cluster: { server: plane.url, 'certificate-authority-data': btoa(plane.ca) } }],
    users: [{ name: 'pod', user: { token: status.token } }],
    contexts: [{ name: 'pod', context: { cluster: 'pod', user: 'pod', namespace: NAMESPACE } }],
  });
}

/** Does a kubelet's part: runs a Deployment's container with its arguments, volumes and token, on loopback. */
export async function runPod(plane: ControlPlaneHandle, admin: Kube, component: string, extraArgs: string[] = []) {
  const pod = (await admin.get(Deployment, `${NAMESPACE}/protect-${component}`)).spec?.template.spec;
  const container = pod?.containers[0];
  const root = await mkdtemp(join(plane.dir, 'pod-'));
  for (const { name, mountPath } of container?.volumeMounts ?? []) {
    const source = pod?.volumes?.find((volume) => volume.name === name)?.secret;
    const { data = {} } = await admin.get(Secret, `${NAMESPACE}/${source?.secretName}`);
    await mkdir(join(root, mountPath), { recursive: true });
    for (const { key, path } of source?.items ?? Object.keys(data).map((key) => ({ key, path: key }))) {
      await writeFile(join(root, mountPath, path), atob(`${data[key]}`));
    }
  }
  const kubeconfig = join(root, 'token.kubeconfig');
  await writeFile(kubeconfig, await kubeconfigOf(plane, admin, `${pod?.serviceAccountName}`.replace('protect-', '')));
  const args = (container?.args ?? []).map((arg) => arg.replace('=/etc/', `=${root}/etc/`));
  const own = component === 'webhook' ? ['--webhook-https-bind-addr=127.0.0.1', '--webhook-https-port=0'] : [];
  const child = kinformCli([...args, ...FREE_PORTS, ...own, ...extraArgs], { kubeconfig });
  const probe = async (path: string | undefined) => (await page(child, path as '/readyz')).status === 200;
  for (const { httpGet } of [container?.livenessProbe, container?.readinessProbe] as { httpGet: { path: string } }[]) {
    await vi.waitUntil(() => probe(httpGet.path), { timeout: 90_000, interval: 25 });
  }
  return child;
}

/** Does a Service's part: one address that passes TLS through to whichever webhook runs. */
export async function startService() {
  let port: number | undefined;
  const server = createServer((caller) => {
    if (port) pipeline(caller, connect(port, '127.0.0.1'), caller, () => {});
    else caller.destroy();
  }).listen(0, '127.0.0.1');
  await once(server, 'listening');
  return {
    url: `https://127.0.0.1:${(server.address() as AddressInfo).port}`,
    async route(webhook: Spawned) {
      port = await portOf(webhook, 'webhook-https');
      void webhook.exited.then(() => {
        port = undefined;
      });
    },
    close: () => void server.close(),
  };
}
