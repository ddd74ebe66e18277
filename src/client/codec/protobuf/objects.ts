import type { KubeObject } from '../../../api/object.ts';
import type { Resource } from '../../../api/resource.ts';
import type { Status } from '../../errors.ts';
import type { AppliedFields } from '../applied-fields.ts';
import type { Relatives } from '../relatives.ts';
import type { Selection } from '../selection.ts';
import { type Fields, metadataOf } from '../wire.ts';
import { appliedEntries } from './applied-entries.ts';
import { Cursor } from './cursor.ts';
import { Decoding } from './decoding.ts';
import { optionalText } from './scalars.ts';
import { covers, type Message, messageOf, withoutManagedFields, withType } from './schema.ts';
import { Spellings } from './spellings.ts';
import { KINDS } from './table.ts';

/** The bytes of one message. */
export interface Span {
  readonly bytes: Buffer;
  readonly start: number;
  readonly end: number;
}

const METADATA_ONLY = 'meta.PartialObjectMetadata';

/** The table's name for what the server will send, or undefined if the table cannot give what is selected. */
export function messageNameOf(resource: Resource, selection: Selection, metadataOnly = false): string | undefined {
  const name = metadataOnly ? METADATA_ONLY : KINDS[`${resource.apiVersion} ${resource.kind}`];
  return name !== undefined && covers(name, selection) ? name : undefined;
}

/** Returns a function that decodes an object into the shape that was asked for. */
export function protobufShaper<T>(
  name: string,
  { apiVersion, kind }: Resource,
  selection: Selection,
  managedFields: boolean,
  relatives: Relatives,
  applied?: AppliedFields,
): (span: Span) => T {
  const selected = withType(messageOf(name, selection), apiVersion, kind);
  const message = managedFields ? selected : withoutManagedFields(selected);
  const spellings = new Spellings();
  return ({ bytes, start, end }) => {
    const head = new Cursor(bytes, start);
    // The metadata is every kind's first field, and these are its first three.
    const metadataEnd = head.enter(1, end);
    const objectName = optionalText(head, 1, metadataEnd, undefined);
    const family = optionalText(head, 2, metadataEnd, undefined);
    const previous = relatives.previous(optionalText(head, 3, metadataEnd, undefined), objectName);
    const sibling = relatives.sibling(family);
    const decoding = new Decoding(bytes, start, spellings, !previous);
    const object = decoding.object(message, end, previous ?? sibling, previous && sibling);
    metadataOf(object);
    relatives.remember(family, object);
    if (applied?.managers.size)
      applied.remember(object as unknown as KubeObject, appliedEntries(head, metadataEnd, applied));
    return object as T;
  };
}

/** Reads the named fields of a message and ignores all others, so that a newer server changes nothing. */
function partReader(name: string, selection: Selection): (span: Span) => Fields {
  let message: Message | undefined;
  return ({ bytes, start, end }) => {
    message ??= messageOf(name, selection);
    return new Decoding(bytes, start).object(message, end);
  };
}

function only(...names: string[]): Map<string, Selection> {
  return new Map(names.map((name) => [name, true]));
}

export const readListMeta = partReader('meta.ListMeta', only('resourceVersion', 'continue', 'remainingItemCount'));

export const readBookmark = partReader(METADATA_ONLY, only().set('metadata', only('resourceVersion', 'annotations')));

export const readStatus: (span: Span) => Status = partReader(
  'meta.Status',
  only('status', 'message', 'reason', 'code').set(
    'details',
    only('name', 'group', 'kind', 'uid', 'retryAfterSeconds').set('causes', only('reason', 'message', 'field')),
  ),
);
