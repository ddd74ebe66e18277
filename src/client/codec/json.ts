import type { KubeObject } from '../../api/object.ts';
import type { ResourceDefinition } from '../../api/resource.ts';
import { DecodeError } from '../../core/errors.ts';
import type { Status } from '../errors.ts';
import type { AppliedFields } from './applied-fields.ts';
import { Carry } from './carry.ts';
import type { StreamDecoder, WireEvent } from './codec.ts';
import type { Relatives } from './relatives.ts';
import { project, type Selection } from './selection.ts';
import { share } from './share.ts';
import { eventOf, type Fields, isRecord, metadataOf, type PayloadReader, parseJson, TruncatedError } from './wire.ts';

const NEWLINE = 0x0a;

/** Returns a function that gives a parsed object the shape that was asked for. */
export function jsonShaper<T>(
  { apiVersion, kind }: ResourceDefinition & { readonly apiVersion: string },
  selection: Selection,
  managedFields: boolean,
  relatives: Relatives,
  applied?: AppliedFields,
): (parsed: unknown) => T {
  return (parsed) => {
    const metadata = metadataOf(parsed);
    const object = parsed as Fields;
    if (!managedFields && 'managedFields' in metadata) {
      // A copy, because `delete` would turn the object into a hash table several times its size.
      const { managedFields: _, ...rest } = metadata;
      object.metadata = rest;
    }
    // The items of a list of a built-in kind have no type.
    const whole = (): Fields => ('kind' in object && 'apiVersion' in object ? object : { kind, apiVersion, ...object });
    const text = (value: unknown): string => (typeof value === 'string' ? value : '');
    const family = text(metadata.generateName);
    const like = relatives.previous(text(metadata.namespace), text(metadata.name)) ?? relatives.sibling(family);
    const shaped = share(selection === true ? whole() : project(object, selection), like);
    relatives.remember(family, shaped as Fields);
    applied?.rememberFrom(shaped as KubeObject, metadata.managedFields as never);
    return shaped as T;
  };
}

/** Reads a watch: one JSON event a line. */
export class JsonWatchDecoder<T> implements StreamDecoder<WireEvent<T>, void> {
  readonly #carry = new Carry();
  readonly #reader: PayloadReader<unknown, T>;

  constructor(toObject: (parsed: unknown) => T, bookmark = (parsed: unknown): unknown => parsed) {
    this.#reader = { object: toObject, bookmark, status: (parsed) => parsed };
  }

  push(chunk: Buffer): WireEvent<T>[] {
    const events: WireEvent<T>[] = [];
    let start = 0;
    for (let end = chunk.indexOf(NEWLINE); end !== -1; end = chunk.indexOf(NEWLINE, start)) {
      const line = this.#carry.takeText(chunk, start, end);
      start = end + 1;
      if (line.trim() === '') continue;
      const event = parseJson(line);
      if (!isRecord(event)) throw new DecodeError('a watch event is not an object');
      events.push(eventOf(event.type, event.object, this.#reader));
    }
    this.#carry.add(chunk, start, chunk.length);
    return events;
  }

  end(): void {
    if (this.#carry.take().toString().trim() !== '')
      throw new TruncatedError('the watch ended in the middle of an event');
  }
}

export function jsonStatus(body: Buffer): Status | undefined {
  const parsed = parseJson(body.toString());
  return isRecord(parsed) && parsed.kind === 'Status' ? (parsed as Status) : undefined;
}
