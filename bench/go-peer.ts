// client-go's informer, as kube-controller-manager runs it for a controller that watches pods and does nothing to ours.
import type { ChildProcess } from 'node:child_process';
import { createInterface } from 'node:readline';
import type { Readable } from 'node:stream';
import { setTimeout } from 'node:timers/promises';
import { freePort, LOOPBACK } from '../src/testing/ports.ts';
import { ended } from '../src/testing/workspace.ts';
import { fetchBytes } from './http.ts';
import type { Lab } from './lab.ts';
import { peakRssOf } from './subject.ts';

const HEAP_PATH = '/debug/pprof/heap';

export interface GoRun {
  readonly ms: number;
  readonly heapBytes: number;
  readonly peakRss: number;
}

/** Starts the ephemeral volume controller alone. Its log is on stderr. */
export function spawnGo({ tools, plane, workspace, serving, streams }: Lab, more: readonly string[]): ChildProcess {
  const flags = [
    `--kubeconfig=${plane.kubeconfig}`,
    '--controllers=ephemeral-volume-controller',
    '--leader-elect=false',
    `--feature-gates=WatchListClient=${streams}`,
    `--bind-address=${LOOPBACK}`,
    `--tls-cert-file=${serving.certFile}`,
    `--tls-private-key-file=${serving.keyFile}`,
    `--authorization-always-allow-paths=${HEAP_PATH}`,
  ];
  return workspace.spawn(tools.controllerManager, [...flags, ...more], {
    env: {},
    stdio: ['ignore', 'ignore', 'pipe'],
  });
}

export async function runGo(lab: Lab): Promise<GoRun> {
  const { plane } = lab;
  const port = await freePort();
  const child = spawnGo(lab, [`--secure-port=${port}`]);
  const gone = ended(child);
  const heap = async (): Promise<number> => {
    const profile = await fetchBytes(plane, `https://${LOOPBACK}:${port}${HEAP_PATH}?gc=1&debug=1`);
    return Number(/^# HeapAlloc = (\d+)/m.exec(profile.toString())?.[1]);
  };
  try {
    const ms = await syncTime(child.stderr as Readable);
    const peakRss = peakRssOf(child);
    // Its queue works through the pods, and pooled buffers outlive one collection.
    await setTimeout(300);
    await heap();
    return { ms, peakRss, heapBytes: await heap() };
  } finally {
    child.kill('SIGKILL');
    await gone;
  }
}

/** Resolves when the controller's caches have synced, with the time that took by the log's own timestamps. */
export async function syncTime(log: Readable): Promise<number> {
  let began = Number.NaN;
  let last = '';
  for await (const line of createInterface(log)) {
    last = line;
    if (!line.includes('ephemeral')) continue;
    const time = Date.parse(`1970-01-01T${line.split(' ')[1]}Z`);
    if (line.includes('Waiting for caches to sync')) began = time;
    if (line.includes('Caches are synced') && !Number.isNaN(began)) return (time - began + 86_400_000) % 86_400_000;
  }
  throw new Error(`kube-controller-manager ended before it synced: ${last}`);
}
