import { EventEmitter, once } from 'node:events';
import type { ServerResponse } from 'node:http';
import { setImmediate } from 'node:timers/promises';
import type { Pod } from '../../api/builtins.ts';
import { containerStatus } from '../../client/streams/run-state.ts';
import { toError, UsageError } from '../../core/errors.ts';
import { HttpError } from '../../server/http-error.ts';
import type { KubeletLog } from './options.ts';

/** A line, or a part of one, as in a container runtime's log file. */
interface Entry {
  readonly timestamp: string;
  readonly text: string;
}

/** The log of one run of a container. */
class RunLog extends EventEmitter {
  readonly entries: Entry[] = [];
  readonly ended = new AbortController();
  /** The entries before this one have been rotated away. */
  first = 0;
  failure: Error | undefined;

  write(text: string, time: Date | string = new Date()): void {
    if (this.ended.signal.aborted) return;
    const timestamp = typeof time === 'string' ? time : time.toISOString().replace('Z', '000000Z');
    if (Number.isNaN(Date.parse(timestamp))) throw new UsageError(`${JSON.stringify(time)} is not an RFC 3339 time`);
    for (const line of text.split(/(?<=\n)/)) if (line) this.entries.push({ timestamp, text: line });
    this.emit('change');
  }

  end(failure?: Error): void {
    if (this.ended.signal.aborted) return;
    this.failure = failure;
    this.ended.abort();
    this.emit('change');
  }
}

/** Keeps what the `logs` handler writes, and serves it with a kubelet's options. */
export class ContainerLogs {
  readonly #handler: (log: KubeletLog) => unknown;
  /** By the pod's UID, then by `container/run`. */
  readonly #logs = new Map<string, Map<string, RunLog>>();

  constructor(handler: (log: KubeletLog) => unknown) {
    this.#handler = handler;
  }

  /** Ends the logs of the runs that the pod's status shows to be over. */
  podChanged(pod: Pod): void {
    for (const [key, log] of this.#logs.get(pod.metadata.uid) ?? []) {
      const [container = '', run] = key.split('/');
      const status = containerStatus(pod, container);
      if (status?.state?.terminated || Number(run) < (status?.restartCount ?? 0)) log.end();
    }
  }

  podDeleted(uid: string): void {
    for (const log of this.#logs.get(uid)?.values() ?? []) log.end();
    this.#logs.delete(uid);
  }

  close(): void {
    for (const uid of this.#logs.keys()) this.podDeleted(uid);
  }

  async serve(pod: Pod, container: string, query: URLSearchParams, response: ServerResponse): Promise<void> {
    const left = new AbortController();
    const { signal } = left;
    response.once('close', () => left.abort());
    const log = await this.#logOf(pod, container, runOf(pod, container, query.get('previous') === 'true'));
    const number = (name: string): number => Number(query.get(name) ?? Infinity);
    const sinceTime = query.get('sinceTime');
    const since = sinceTime ? Date.parse(sinceTime) : Date.now() - number('sinceSeconds') * 1000;
    const follow = query.get('follow') === 'true';
    const end = follow ? Infinity : log.entries.length;
    let room = number('limitBytes');
    let startsLine = true;
    response.writeHead(200, { 'content-type': 'text/plain' }).flushHeaders();
    let next = Math.max(log.first, log.entries.length - number('tailLines'));
    while (next < end && room > 0) {
      const entry = log.entries[next];
      if (!entry) {
        if (log.ended.signal.aborted) break;
        await once(log, 'change', { signal });
        continue;
      }
      next++;
      const prefix = startsLine && query.get('timestamps') === 'true' ? `${entry.timestamp} ` : '';
      startsLine = entry.text.endsWith('\n');
      if (Date.parse(entry.timestamp) < since) continue;
      const bytes = Buffer.from(prefix + entry.text).subarray(0, room);
      room -= bytes.length;
      if (!response.write(bytes)) await once(response, 'drain', { signal });
    }
    // A kubelet too can only append its error to the body.
    response.end(log.failure?.message);
  }

  async #logOf(pod: Pod, container: string, restartCount: number): Promise<RunLog> {
    const logs = this.#logs.get(pod.metadata.uid) ?? new Map<string, RunLog>();
    const key = `${container}/${restartCount}`;
    const known = logs.get(key);
    if (known) return known;
    const log = new RunLog().setMaxListeners(0);
    this.#logs.set(pod.metadata.uid, logs.set(key, log));
    const rotate = (): void => {
      log.first = log.entries.length;
    };
    const given = { pod, container, restartCount, signal: log.ended.signal, write: log.write.bind(log), rotate };
    new Promise((resolve) => resolve(this.#handler(given))).then(
      () => log.end(),
      (error) => log.end(toError(error)),
    );
    // What the handler writes without waiting for I/O or a timer is the log so far.
    await setImmediate();
    this.podChanged(pod);
    return log;
  }
}

/** A container that waits to restart still shows the log of its last run. */
function runOf(pod: Pod, container: string, previous: boolean): number {
  const { restartCount = 0, state } = containerStatus(pod, container) ?? {};
  const run = previous || !(state?.running || state?.terminated) ? restartCount - 1 : restartCount;
  if (run >= 0) return run;
  const subject = `container "${container}" in pod "${pod.metadata.name}"`;
  throw new HttpError(
    400,
    'BadRequest',
    previous ? `previous terminated ${subject} not found` : `${subject} is waiting to start`,
  );
}
