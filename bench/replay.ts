// A stand-in API server, for more pods and faster changes than a real one on the same machine can give.
import { EventEmitter, once } from 'node:events';
import { createSecureServer, type Http2ServerRequest, type Http2ServerResponse } from 'node:http2';
import type { AddressInfo } from 'node:net';
import { json } from 'node:stream/consumers';
import type { KubeObject } from '../src/index.ts';
import { Access } from '../src/testing/access.ts';
import { LOOPBACK } from '../src/testing/ports.ts';
import type { Lab } from './lab.ts';
import { ReplayedPods, type Updates } from './replay-pods.ts';
import { PROTOBUF } from './stencil.ts';

export interface Scene {
  readonly pods: number;
  readonly replicas: number;
  /** Whether it streams a list of pods when asked. If not, it refuses, as an older server does. */
  readonly streams?: boolean;
  /** The objects of one custom resource, whichever is asked for. */
  readonly custom?: readonly KubeObject[];
}

export interface CustomChange {
  readonly type: 'ADDED' | 'MODIFIED' | 'DELETED';
  readonly object: KubeObject;
}

export interface Replay {
  readonly kubeconfig: string;
  /** Sends changes on the pod watch. `ahead` encodes them all first, so that the server's work is only to send. */
  play(updates: Updates, ahead?: boolean): Promise<void>;
  /** Sends changes on the custom resource's watch. */
  announce(changes: readonly CustomChange[]): Promise<void>;
}

interface Watch {
  readonly response: Http2ServerResponse;
  readonly encoding: 'json' | 'protobuf';
}

export async function withReplay<T>(lab: Lab, scene: Scene, work: (replay: Replay) => Promise<T>): Promise<T> {
  const pods = new ReplayedPods(lab.specimen, scene.pods, scene.replicas);
  const custom = new CustomObjects(scene.custom ?? []);
  const watches = new EventEmitter();
  let watch: Watch | undefined;

  async function handle(request: Http2ServerRequest, response: Http2ServerResponse): Promise<void> {
    const { pathname, searchParams: query } = new URL(request.url, 'https://replay');
    const encoding = request.headers.accept?.startsWith(PROTOBUF) ? 'protobuf' : 'json';
    const streaming = query.has('sendInitialEvents');
    if (streaming && !(scene.streams && pathname.endsWith('/pods'))) return void response.writeHead(422).end();
    response.writeHead(200, { 'content-type': encoding === 'json' ? 'application/json' : PROTOBUF });
    if (pathname === '/readyz') return void response.end('ok');
    if (pathname.includes('/leases/')) return void request.pipe(response);
    if (pathname.startsWith('/apis/')) return custom.handle(request, query.has('watch'), response);
    if (query.has('watch')) {
      response.write('');
      if (streaming) await send(response, pods.initialEvents(encoding));
      watch = { response, encoding };
      watches.emit('open');
    } else {
      await send(response, pods.list(encoding, query.has('limit') ? Number(query.get('limit')) : undefined));
      response.end();
    }
  }

  async function play(updates: Updates, ahead = false): Promise<void> {
    if (!watch) await once(watches, 'open');
    const { response, encoding } = watch as Watch;
    const events = pods.events(encoding, updates);
    await send(response, ahead ? [...events] : events);
  }

  const { cert, key } = lab.serving;
  const server = createSecureServer({ cert, key, allowHTTP1: true }, handle).listen(0, LOOPBACK);
  await once(server, 'listening');
  try {
    const url = `https://${LOOPBACK}:${(server.address() as AddressInfo).port}`;
    const { kubeconfig } = await new Access(lab.workspace.dir, lab.plane.ca).endpoint(url, {
      name: 'bench',
      cert,
      key,
    });
    return await work({ kubeconfig, play, announce: (changes) => custom.announce(changes) });
  } finally {
    server.close();
  }
}

async function send(response: Http2ServerResponse, chunks: Iterable<Buffer>): Promise<void> {
  for (const chunk of chunks) if (!response.write(chunk)) await once(response, 'drain');
}

/** Lists and watches one custom resource, and stores whatever is written to it. */
class CustomObjects {
  readonly #items: readonly KubeObject[];
  readonly #watches = new EventEmitter();
  #watch: Http2ServerResponse | undefined;
  #version = 1;

  constructor(items: readonly KubeObject[]) {
    this.#items = items;
  }

  async handle(request: Http2ServerRequest, isWatch: boolean, response: Http2ServerResponse): Promise<void> {
    if (request.method === 'PUT') {
      const object = this.#stamped((await json(request)) as KubeObject);
      this.#watch?.write(`${JSON.stringify({ type: 'MODIFIED', object })}\n`);
      response.end(JSON.stringify(object));
    } else if (isWatch) {
      this.#watch = response;
      response.write('');
      this.#watches.emit('open');
    } else {
      response.end(JSON.stringify({ metadata: { resourceVersion: '1' }, items: this.#items }));
    }
  }

  async announce(changes: readonly CustomChange[]): Promise<void> {
    if (!this.#watch) await once(this.#watches, 'open');
    const lines = changes.map(({ type, object }) => `${JSON.stringify({ type, object: this.#stamped(object) })}\n`);
    await send(this.#watch as Http2ServerResponse, [Buffer.from(lines.join(''))]);
  }

  #stamped(object: KubeObject): KubeObject {
    return { ...object, metadata: { ...object.metadata, resourceVersion: `${++this.#version}` } };
  }
}
