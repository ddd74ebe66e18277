import { enveloped, envelopeHead, field } from './protobuf.ts';
import { FIRST_VERSION, type PodState, type Specimen, Stencil } from './stencil.ts';

type Encoding = 'json' | 'protobuf';
type Change = readonly [type: 'ADDED' | 'MODIFIED' | 'DELETED', pod: PodState];

export interface Updates {
  readonly count: number;
  /** Change only the pods of the first so many workloads. */
  readonly workloads?: number;
  /** Replace pods and, by rolling them out, whole workloads: about a fifth of the events. */
  readonly churn?: boolean;
}

const INITIAL_EVENTS_END = 'k8s.io/initial-events-end';
const CHUNK_BYTES = 256 * 1024;

/** A cluster's pods and their changes, as the bytes that a server would send. */
export class ReplayedPods {
  readonly #specimen: Specimen;
  readonly #replicas: number;
  readonly #pods: PodState[];
  #version = FIRST_VERSION;
  #nextId: number;
  #nextWorkload: number;
  #turn = 0;

  constructor(specimen: Specimen, count: number, replicas: number) {
    this.#specimen = specimen;
    this.#replicas = replicas;
    this.#pods = Array.from({ length: count }, (_, id) => {
      return { workload: Math.floor(id / replicas), id, restarts: 0, version: this.#version++ };
    });
    this.#nextId = count;
    this.#nextWorkload = Math.ceil(count / replicas);
  }

  /** With a limit, a first page that says that there is more. */
  *list(encoding: Encoding, limit?: number): Generator<Buffer> {
    const { json, protobuf } = this.#specimen;
    const pods = this.#pods.slice(0, limit);
    const metadata = { resourceVersion: `${this.#version}`, continue: pods.length < this.#pods.length ? 'more' : '' };
    if (encoding === 'json') {
      const stencil = new Stencil(this.#specimen, Buffer.from(`,${json}`), encoding);
      yield Buffer.from(`{"kind":"PodList","apiVersion":"v1","metadata":${JSON.stringify(metadata)},"items":[`);
      for (const chunk of chunks(
        pods.slice(0, 1),
        () => stencil,
        (pod) => pod,
      ))
        yield chunk.subarray(1);
      yield* chunks(
        pods.slice(1),
        () => stencil,
        (pod) => pod,
      );
      yield Buffer.from(']}');
    } else {
      const stencil = new Stencil(this.#specimen, field(2, protobuf), encoding);
      const head = field(1, field(2, metadata.resourceVersion), field(3, metadata.continue));
      yield Buffer.concat([envelopeHead('PodList', head.length + pods.length * stencil.length), head]);
      yield* chunks(
        pods,
        () => stencil,
        (pod) => pod,
      );
    }
  }

  /** A streaming list: each pod, and the bookmark that says that there are no more. */
  *initialEvents(encoding: Encoding): Generator<Buffer> {
    const stencil = new Stencil(this.#specimen, eventOf(encoding, 'ADDED', this.#specimen), encoding);
    yield* chunks(
      this.#pods,
      () => stencil,
      (pod) => pod,
    );
    const metadata = { resourceVersion: `${this.#version}`, annotations: { [INITIAL_EVENTS_END]: 'true' } };
    yield eventOf(encoding, 'BOOKMARK', {
      json: Buffer.from(JSON.stringify({ metadata })),
      protobuf: field(1, field(6, metadata.resourceVersion), field(12, field(1, INITIAL_EVENTS_END), field(2, 'true'))),
    });
  }

  events(encoding: Encoding, updates: Updates): Generator<Buffer> {
    const stencilOf = (type: string): Stencil =>
      new Stencil(this.#specimen, eventOf(encoding, type, this.#specimen), encoding);
    const stencils = { ADDED: stencilOf('ADDED'), MODIFIED: stencilOf('MODIFIED'), DELETED: stencilOf('DELETED') };
    return chunks(
      first(updates.count, this.#changes(updates)),
      ([type]) => stencils[type],
      ([, pod]) => pod,
    );
  }

  /** In rounds of 1,000 events under churn, so that a multiple of that leaves as many pods as it found. */
  *#changes({ workloads = Infinity, churn }: Updates): Generator<Change> {
    const span = Math.min(this.#pods.length, workloads * this.#replicas);
    const pick = (): number => (this.#turn++ * 7919) % span;
    for (;;) {
      const replaced = churn ? 2 * this.#replicas : 0;
      for (let count = 2 * replaced; count < 1000; count++) {
        const at = pick();
        const pod = this.#pods[at] as PodState;
        yield this.#set('MODIFIED', at, { ...pod, restarts: pod.restarts + 1 });
      }
      if (!churn) continue;
      const rolled = (this.#nextWorkload * this.#replicas) % span;
      for (let replica = 0; replica < this.#replicas; replica++) {
        yield* this.#replace(pick());
        yield* this.#replace(rolled + replica, this.#nextWorkload);
      }
      this.#nextWorkload++;
    }
  }

  *#replace(at: number, workload?: number): Generator<Change> {
    const pod = this.#pods[at] as PodState;
    yield this.#set('DELETED', at, pod);
    yield this.#set('ADDED', at, { ...pod, workload: workload ?? pod.workload, id: this.#nextId++, restarts: 0 });
  }

  #set(type: Change[0], at: number, state: PodState): Change {
    this.#pods[at] = { ...state, version: ++this.#version };
    return [type, this.#pods[at]];
  }
}

function eventOf(encoding: Encoding, type: string, object: Pick<Specimen, Encoding>): Buffer {
  if (encoding === 'json') return Buffer.from(`{"type":"${type}","object":${object.json}}\n`);
  const event = Buffer.concat([field(1, type), field(2, field(1, enveloped('Pod', object.protobuf)))]);
  const length = Buffer.alloc(4);
  length.writeUInt32BE(event.length);
  return Buffer.concat([length, event]);
}

function* first<T>(count: number, items: Iterator<T>): Generator<T> {
  for (let left = count; left > 0; left--) yield items.next().value;
}

function* chunks<T>(
  items: Iterable<T>,
  stencilOf: (item: T) => Stencil,
  podOf: (item: T) => PodState,
): Generator<Buffer> {
  let chunk = Buffer.allocUnsafe(CHUNK_BYTES);
  let at = 0;
  for (const item of items) {
    const stencil = stencilOf(item);
    if (at + stencil.length > CHUNK_BYTES) {
      yield chunk.subarray(0, at);
      chunk = Buffer.allocUnsafe(CHUNK_BYTES);
      at = 0;
    }
    at = stencil.write(podOf(item), chunk, at);
  }
  yield chunk.subarray(0, at);
}
