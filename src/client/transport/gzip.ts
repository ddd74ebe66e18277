import { pipeline } from 'node:stream';
import { createGunzip } from 'node:zlib';
import { DecodeError } from '../../core/errors.ts';

/** Large enough that a trip to the thread pool is worth making, and small enough to decode in a few milliseconds. */
const CHUNK_BYTES = 256 * 1024;

/** A gzip body's content, inflated off the main thread and no faster than it is read. */
export async function* gunzipped(body: AsyncIterable<Buffer>, signal: AbortSignal): AsyncGenerator<Buffer> {
  try {
    for await (const chunk of pipeline(body, createGunzip({ chunkSize: CHUNK_BYTES }), () => {})) {
      // What has arrived already may hold a thousand times its size.
      signal.throwIfAborted();
      yield chunk;
    }
  } catch (cause) {
    if (!String((cause as NodeJS.ErrnoException | null)?.code).startsWith('Z_')) throw cause;
    throw new DecodeError(`the server's answer is not valid gzip: ${(cause as Error).message}`, { cause });
  }
}
