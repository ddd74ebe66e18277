import type { StreamDecoder, WireEvent } from '../codec.ts';
import { eventOf, type PayloadReader, TruncatedError } from '../wire.ts';
import { contentOf, fieldOf, opened, stringOf } from './envelope.ts';
import { Frames } from './frames.ts';
import { readBookmark, readStatus, type Span } from './objects.ts';

const LENGTH_BYTES = 4;

/** Reads a watch. Each event is a 32-bit length, then a message of its type and its object in an envelope. */
export class ProtobufWatchDecoder<T> implements StreamDecoder<WireEvent<T>, void> {
  readonly #reader: PayloadReader<Span, T>;
  readonly #frames = new Frames((bytes, start, end) =>
    end - start < LENGTH_BYTES ? undefined : LENGTH_BYTES + bytes.readUInt32BE(start),
  );

  constructor(toObject: (span: Span) => T) {
    this.#reader = { object: toObject, bookmark: readBookmark, status: readStatus };
  }

  push(chunk: Buffer): WireEvent<T>[] {
    const events: WireEvent<T>[] = [];
    this.#frames.push(chunk, ({ bytes, start, end }) => {
      const event = { bytes, start: start + LENGTH_BYTES, end };
      const envelope = fieldOf(fieldOf(event, 2), 1);
      events.push(eventOf(stringOf(event, 1), contentOf(opened(envelope)), this.#reader));
    });
    return events;
  }

  end(): void {
    if (this.#frames.open) throw new TruncatedError('the watch ended in the middle of an event');
  }
}
