import { finished, type Readable } from 'node:stream';
import { setImmediate } from 'node:timers/promises';

/** The API server cuts a long answer into frames of 4 KB or so. After a frame of this size, more are likely on their way. */
const FULL_FRAME_BYTES = 2048;
const MAX_WAITING_BYTES = 1024 * 1024;

/**
 * A stream's chunks, and then its error if it has one. The reader wakes once for all the chunks that a poll brings.
 * Iterating the stream itself wakes it for each, which costs a fifth of a first sync's CPU time. A caller that stops
 * early must end the stream.
 */
export async function* inBursts(stream: Readable, signal: AbortSignal): AsyncGenerator<Buffer> {
  const waiting: Buffer[] = [];
  let waitingBytes = 0;
  let end: { readonly error: Error | null | undefined } | undefined;
  let wake = (): void => {};
  stream.on('data', (chunk: Buffer) => {
    waiting.push(chunk);
    waitingBytes += chunk.length;
    if (waitingBytes > MAX_WAITING_BYTES) stream.pause();
    wake();
  });
  finished(stream, { writable: false }, (error) => {
    end = { error };
    wake();
  });
  while (waiting.length > 0 || !end) {
    if (waiting.length === 0) {
      await new Promise<void>((resolve) => {
        wake = resolve;
      });
      wake = (): void => {};
      if (waitingBytes >= FULL_FRAME_BYTES) await setImmediate();
    }
    waitingBytes = 0;
    stream.resume();
    for (const chunk of waiting.splice(0)) {
      signal.throwIfAborted();
      yield chunk;
    }
  }
  if (end.error) throw end.error;
}
