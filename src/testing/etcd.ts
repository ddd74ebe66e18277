import { cp, rm } from 'node:fs/promises';
import { request } from 'node:http';
import { json } from 'node:stream/consumers';
import { atLeast } from './binaries/versions.ts';
import { ControlPlaneError } from './errors.ts';
import { freePort, LOOPBACK } from './ports.ts';
import { Program } from './program.ts';
import type { Workspace } from './workspace.ts';

/** Whether this etcd reports progress reliably enough for the API server to stream lists from its watch cache. */
export function reportsProgress(version: string): boolean {
  return atLeast(version, atLeast(version, '3.5.0') ? '3.5.13' : '3.4.31');
}

/** A one-member etcd that can be stopped, copied and started again on the same ports. */
export class Etcd {
  readonly #workspace: Workspace;
  readonly #path: string;
  readonly #version: string;
  readonly #data: string;
  #urls: { client: string; peer: string } | undefined;
  #program: Program | undefined;

  constructor(workspace: Workspace, path: string, version: string) {
    this.#workspace = workspace;
    this.#path = path;
    this.#version = version;
    this.#data = workspace.path('etcd');
  }

  get url(): string {
    return this.#urls?.client ?? '';
  }

  async start(signal: AbortSignal): Promise<Program> {
    this.#urls ??= { client: `http://${LOOPBACK}:${await freePort()}`, peer: `http://${LOOPBACK}:${await freePort()}` };
    const { client, peer } = this.#urls;
    this.#program = new Program(this.#workspace, this.#path, [
      `--data-dir=${this.#data}`,
      `--listen-client-urls=${client}`,
      `--advertise-client-urls=${client}`,
      `--listen-peer-urls=${peer}`,
      `--initial-advertise-peer-urls=${peer}`,
      `--initial-cluster=default=${peer}`,
      // A lone member has nobody to wait for before it elects itself.
      '--heartbeat-interval=20',
      '--election-timeout=100',
      '--unsafe-no-fsync',
      // A list of a quiet kind may wait this long for the watch cache. More often keeps an idle server busy.
      `--${atLeast(this.#version, '3.6.0') ? '' : 'experimental-'}watch-progress-notify-interval=500ms`,
    ]);
    await this.#program.ready((signal) => this.#revision(signal), signal);
    return this.#program;
  }

  async kill(): Promise<void> {
    await this.#program?.kill();
  }

  /** A copy taken while etcd is held still is what a crash would leave, and etcd recovers from that. */
  async saveTo(path: string): Promise<void> {
    const filter = (source: string): boolean => !source.endsWith('.tmp');
    await this.#program?.frozen(() => cp(this.#data, path, { recursive: true, filter }));
  }

  /** Only while etcd is not running. */
  async loadFrom(path: string): Promise<void> {
    await rm(this.#data, { recursive: true });
    await cp(path, this.#data, { recursive: true });
  }

  async compact(signal: AbortSignal): Promise<void> {
    // A write first, so that the revision to compact is new and every version that a client has seen is below it.
    const key = btoa('/kinform/compaction');
    await this.#call('kv/put', { key }, signal);
    await this.#call(
      'kv/compaction',
      { revision: await this.#call('kv/put', { key }, signal), physical: true },
      signal,
    );
  }

  #revision(signal: AbortSignal): Promise<string> {
    return this.#call('kv/range', { key: btoa('/') }, signal);
  }

  /** Calls etcd's JSON gateway, and returns the revision in its answer. */
  async #call(method: string, body: object, signal: AbortSignal): Promise<string> {
    const answer = await new Promise<unknown>((resolve, reject) => {
      request(`${this.url}/v3/${method}`, { method: 'POST', agent: false, signal }, (reply) => resolve(json(reply)))
        .on('error', reject)
        .end(JSON.stringify(body));
    });
    const { header, message } = answer as { header?: { revision: string }; message?: string };
    if (!header) throw new ControlPlaneError(`etcd refused ${method}: ${message}`);
    return header.revision;
  }
}
