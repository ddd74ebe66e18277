import { addAbortSignal, pipeline, Writable } from 'node:stream';
import { createGunzip } from 'node:zlib';
import { DecodeError } from '../../core/errors.ts';
import { TruncatedError } from '../codec/wire.ts';

/** Each trip to the thread pool takes a turn of the event loop, so in a busy program small trips would crawl. */
const TRIP_BYTES = 1024 * 1024;
/** A watch keeps its buffer for minutes, and a process may have a thousand watches. */
const LASTING_TRIP_BYTES = 128 * 1024;

/** A gzip body's content, inflated off the main thread and no faster than it is read. */
export async function* gunzipped(
  body: AsyncIterable<Buffer>,
  signal: AbortSignal,
  lasting = false,
): AsyncGenerator<Buffer> {
  const gunzip = addAbortSignal(signal, createGunzip({ chunkSize: lasting ? LASTING_TRIP_BYTES : TRIP_BYTES }));
  const joiner = new Writable({
    highWaterMark: TRIP_BYTES,
    writev: (waiting, done) => gunzip.write(Buffer.concat(waiting.map(({ chunk }) => chunk)), done),
  });
  pipeline(body, joiner, (error) => (error ? gunzip.destroy(error) : gunzip.end()));
  try {
    yield* gunzip;
  } catch (cause) {
    signal.throwIfAborted();
    const { code, message } = cause as NodeJS.ErrnoException;
    if (code === 'Z_BUF_ERROR')
      throw new TruncatedError("the server's answer ended before its gzip data did", { cause });
    throw code?.startsWith('Z_')
      ? new DecodeError(`the server's answer is not valid gzip: ${message}`, { cause })
      : cause;
  } finally {
    joiner.destroy();
  }
}
