import { writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { until } from '../src/core/until.ts';
import { Pod } from '../src/index.ts';
import { Etcd } from '../src/testing/etcd.ts';
import { type ControlPlane, findBinaries, type KeyPair, startControlPlane } from '../src/testing/index.ts';
import { Workspace } from '../src/testing/workspace.ts';
import { fetchBytes } from './http.ts';
import { enveloped } from './protobuf.ts';
import { FIRST_VERSION, nameOf, namespaceOf, type Specimen, Stencil, takeSpecimen } from './stencil.ts';
import { withStreamingEtcd } from './streaming-etcd.ts';
import type { Tools } from './tools.ts';

export const NEVER = new AbortController().signal;
const WRITERS = 16;

/** What every row works with: a real control plane, whose pods are in an etcd that the benchmark can write to. */
export interface Lab {
  readonly tools: Tools;
  /** How many times a measurement is taken for its median. */
  readonly runs: number;
  /** Whether the server streams lists. If not, it refuses to, as an older one does. */
  readonly streams: boolean;
  readonly workspace: Workspace;
  readonly plane: ControlPlane;
  readonly podEtcdUrl: string;
  readonly specimen: Specimen;
  readonly serving: KeyPair & { readonly certFile: string; readonly keyFile: string };
}

/** Each row gets a new one, so that no row inherits another's data. */
export async function inLab<T>(
  setting: Pick<Lab, 'tools' | 'runs' | 'streams'>,
  work: (lab: Lab) => Promise<T>,
): Promise<T> {
  const workspace = new Workspace(join(tmpdir(), 'kinform-bench-'));
  let plane: ControlPlane | undefined;
  try {
    const found = await findBinaries();
    const binaries = setting.streams ? await withStreamingEtcd(found, workspace) : found;
    const etcd = new Etcd(workspace, binaries.etcd, binaries.etcdVersion);
    await etcd.start(NEVER);
    plane = await startControlPlane({
      binaries,
      watchCache: true,
      streamingLists: setting.streams,
      apiServerArgs: [`--etcd-servers-overrides=/pods#${etcd.url}`],
    });
    const files = { certFile: workspace.path('tls.crt'), keyFile: workspace.path('tls.key') };
    const serving = { ...(await plane.servingCertificate()), ...files };
    await Promise.all([writeFile(files.certFile, serving.cert), writeFile(files.keyFile, serving.key)]);
    return await work({
      ...setting,
      workspace,
      plane,
      podEtcdUrl: etcd.url,
      specimen: await takeSpecimen(plane),
      serving,
    });
  } finally {
    await plane?.stop();
    await workspace.close();
  }
}

/** Stores pods as the API server would, but in seconds rather than minutes, and waits until it serves them. */
export async function seedPods({ plane, podEtcdUrl, specimen }: Lab, pods: number, replicas: number): Promise<void> {
  const stencil = new Stencil(specimen, enveloped('Pod', specimen.protobuf), 'protobuf');
  const value = Buffer.alloc(stencil.length);
  let next = 0;
  const write = async (): Promise<void> => {
    for (let id = next++; id < pods; id = next++) {
      const pod = { workload: Math.floor(id / replicas), id, restarts: 0, version: FIRST_VERSION };
      stencil.write(pod, value, 0);
      const key = btoa(`/registry/pods/${namespaceOf(pod.workload)}/${nameOf(pod)}`);
      const body = JSON.stringify({ key, value: value.toString('base64') });
      const response = await fetch(`${podEtcdUrl}/v3/kv/put`, { method: 'POST', body });
      const answer = await response.text();
      if (!response.ok) throw new Error(`etcd refused a pod: ${answer}`);
    }
  };
  await Promise.all(Array.from({ length: WRITERS }, write));
  const kube = await plane.connect();
  const cached = { resourceVersion: '0', select: [] };
  await until('the watch cache', async () => (await kube.list(Pod, cached)).items.length === pods, NEVER);
}

/** How many requests for a resource the server has answered, with a verb that matches. */
export async function requestsSoFar({ plane }: Lab, plural: string, verb: RegExp): Promise<number> {
  const lines = String(await fetchBytes(plane, `${plane.url}/metrics`)).split('\n');
  return lines
    .filter((line) => line.startsWith('apiserver_request_total{') && line.includes(`,resource="${plural}"`))
    .filter((line) => verb.test(/verb="(\w+)"/.exec(line)?.[1] ?? ''))
    .reduce((sum, line) => sum + Number(line.split(' ').at(-1)), 0);
}

/** Fails unless `sync` streams in a lab that streams, and lists in one that does not, by the server's own count. */
export async function onItsPath<T>(lab: Lab, plural: string, sync: () => Promise<T>): Promise<T> {
  const before = await requestsSoFar(lab, plural, /^LIST$/);
  const result = await sync();
  const listed = (await requestsSoFar(lab, plural, /^LIST$/)) > before;
  if (listed === lab.streams) throw new Error(`the ${plural} were meant to be ${lab.streams ? 'streamed' : 'listed'}`);
  return result;
}
