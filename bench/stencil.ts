// Makes any number of pods from one that a real server has encoded, by writing over its blanks.
import { createHash } from 'node:crypto';
import { Namespace, Pod } from '../src/index.ts';
import type { ControlPlane } from '../src/testing/index.ts';
import { fetchBytes } from './http.ts';
import { BLANKS, GRID_LABELS, POD, POD_STATUS } from './pod-shape.ts';
import { replaced, unwrapped, varint } from './protobuf.ts';

export const PROTOBUF = 'application/vnd.kubernetes.protobuf';
export const FIRST_VERSION = 100_000_000;
export const NAMESPACES = 20;
const NODES = 400;
const GRID_SIDE = 100;
const EPOCH = Date.parse('2026-01-01T00:00:00Z') / 1000;
const VERSION_BLANK = '987654321';

/** One pod, as the server writes it in each encoding. */
export interface Specimen {
  readonly json: Buffer;
  readonly protobuf: Buffer;
  readonly uid: string;
  readonly created: string;
  /** Its copies have `GRID_LABELS` and are all in one namespace, so that only labels tell them apart. */
  readonly onGrid: boolean;
}

/** One state of one pod. */
export interface PodState {
  readonly workload: number;
  /** No two pods have the same. */
  readonly id: number;
  /** Each restart gives a new container ID and a new time of readiness. */
  readonly restarts: number;
  readonly version: number;
}

export async function takeSpecimen(plane: ControlPlane, { onGrid = false } = {}): Promise<Specimen> {
  const kube = await plane.connect();
  await kube.apply(Namespace, { metadata: { name: BLANKS.team } }, { fieldManager: 'bench' });
  const labels = { ...POD.metadata.labels, ...(onGrid && GRID_LABELS) };
  await kube.create(
    Pod,
    { ...POD, metadata: { ...POD.metadata, labels } },
    { fieldManager: 'kube-controller-manager' },
  );
  const ref = { namespace: BLANKS.team, name: POD.metadata.name as string };
  const pod = await kube.patch(Pod, ref, { status: POD_STATUS }, { subresource: 'status', fieldManager: 'kubelet' });
  const bytes = await fetchBytes(plane, `${plane.url}/api/v1/namespaces/${ref.namespace}/pods/${ref.name}`, PROTOBUF);
  await kube.delete(Pod, ref, { gracePeriodSeconds: 0 });
  return {
    json: Buffer.from(JSON.stringify({ ...pod, metadata: { ...pod.metadata, resourceVersion: VERSION_BLANK } })),
    protobuf: replaced(unwrapped(bytes), [1, 6], VERSION_BLANK),
    uid: pod.metadata.uid,
    created: pod.metadata.creationTimestamp as string,
    onGrid,
  };
}

const NOISE = createHash('shake256', { outputLength: 2 ** 21 })
  .update('kinform')
  .digest('hex');

/** Repeatable random hex digits. Different seeds under two million give different text. */
export function noise(seed: number, salt: number, width: number): string {
  const at = (seed * 7919 + salt * 104_729) % (NOISE.length - 65);
  return NOISE.slice(at, at + width);
}

const hex = (value: number, width: number): string => value.toString(16).padStart(width, '0');
const digits = (value: number, width: number): string => `${value}`.padStart(width, '0');
const octet = (value: number): number => 100 + (Math.floor(value) % 150);
const nodeOf = (id: number): number => (id * 37) % NODES;

export const namespaceOf = (workload: number): string => `team-${digits(workload % NAMESPACES, 2)}`;
export const appOf = (workload: number): string => `svc-${hex(workload, 6)}`;
export const ownerOf = (workload: number): string => noise(workload, 2, BLANKS.owner.length);
export const nameOf = ({ workload, id }: Pick<PodState, 'workload' | 'id'>): string =>
  `${appOf(workload)}-${noise(workload, 0, 10)}-${hex(id, 7)}`;

/** The first n² workloads fill a square of n by n. Each further 10,000 fill a new grid, with labels of its own. */
export function cellOf(workload: number): Record<'row' | 'column', string> {
  const at = workload % GRID_SIDE ** 2;
  const edge = Math.floor(Math.sqrt(at));
  const along = at - edge ** 2;
  const [row, column] = along < edge ? [along, edge] : [edge, along - edge];
  const offset = (workload - at) / GRID_SIDE;
  return { row: `row-${digits(offset + row, 4)}`, column: `col-${digits(offset + column, 4)}` };
}

type Filler = readonly [blank: string, fill: (pod: PodState) => string | number];

/** A number is a time in seconds. */
function fillersOf({ uid, created, onGrid }: Specimen): Filler[] {
  const { templateHash, checksum, owner, digest, settingNames, settingValues } = BLANKS;
  const ofWorkload = [templateHash, checksum, owner, digest, ...settingNames, ...settingValues];
  const ofPod = [uid, BLANKS.volume, BLANKS.proxyContainer];
  const ofCell = (['row', 'column'] as const).map(
    (axis): Filler => [BLANKS[axis], ({ workload }) => cellOf(workload)[axis]],
  );
  return [
    ...(onGrid ? ofCell : []),
    ...ofWorkload.map((blank, salt): Filler => [blank, ({ workload }) => noise(workload, salt, blank.length)]),
    ...ofPod.map((blank, salt): Filler => [blank, ({ id }) => noise(id, 30 + salt, blank.length)]),
    [BLANKS.team, ({ workload }) => namespaceOf(onGrid ? 0 : workload)],
    [BLANKS.app, ({ workload }) => hex(workload, 6)],
    [BLANKS.suffix, ({ id }) => hex(id, 7)],
    [BLANKS.node, ({ id }) => `node-${digits(nodeOf(id), 3)}`],
    [BLANKS.hostIP, ({ id }) => `10.0.${octet(nodeOf(id) / 150)}.${octet(nodeOf(id))}`],
    [BLANKS.podIP, ({ id }) => `10.${octet(id / 22_500)}.${octet(id / 150)}.${octet(id)}`],
    [BLANKS.appContainer, ({ id, restarts }) => noise(id, 40 + restarts, 64)],
    [created, ({ id }) => EPOCH + id * 10],
    [BLANKS.scheduled, ({ id }) => EPOCH + id * 10],
    [BLANKS.started, ({ id }) => EPOCH + id * 10 + 2],
    [BLANKS.ready, ({ id, restarts }) => EPOCH + id * 10 + 7 + restarts * 60],
    [VERSION_BLANK, ({ version }) => `${version}`],
  ];
}

/** Bytes that hold the specimen, and where its blanks are. */
export class Stencil {
  readonly #bytes: Buffer;
  readonly #binary: boolean;
  readonly #blanks: { readonly places: number[]; readonly fill: Filler[1] }[];

  constructor(specimen: Specimen, bytes: Buffer, encoding: 'json' | 'protobuf') {
    this.#bytes = bytes;
    this.#binary = encoding === 'protobuf';
    this.#blanks = fillersOf(specimen).map(([blank, fill]) => {
      const needle = this.#binary && blank.endsWith('Z') ? varint(Date.parse(blank) / 1000) : blank;
      const places: number[] = [];
      for (let at = bytes.indexOf(needle); at >= 0; at = bytes.indexOf(needle, at + needle.length)) places.push(at);
      if (places.length === 0) throw new Error(`the specimen has no ${blank}`);
      return { places, fill };
    });
  }

  get length(): number {
    return this.#bytes.length;
  }

  /** Writes one pod, and returns where it ends. */
  write(pod: PodState, target: Buffer, start: number): number {
    target.set(this.#bytes, start);
    for (const { places, fill } of this.#blanks) {
      const value = fill(pod);
      const text = typeof value === 'string' ? value : this.#time(value);
      for (const place of places) {
        for (let index = 0; index < text.length; index++) target[start + place + index] = text.charCodeAt(index);
      }
    }
    return start + this.length;
  }

  #time(seconds: number): string {
    if (!this.#binary) return `${new Date(seconds * 1000).toISOString().slice(0, 19)}Z`;
    const group = (shift: number): number => ((seconds >>> shift) & 0x7f) | 0x80;
    return String.fromCharCode(group(0), group(7), group(14), group(21), seconds >>> 28);
  }
}
