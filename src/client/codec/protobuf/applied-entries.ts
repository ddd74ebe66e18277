import type { AppliedFields } from '../applied-fields.ts';
import { Cursor, DELIMITED } from './cursor.ts';
import { optionalText } from './scalars.ts';

const MANAGED_FIELDS = (17 << 3) | DELIMITED;
const OPEN_BRACE = 0x7b;

/** The `managedFields` entries that `applied` wants, as JSON texts, from the metadata between the cursor and `end`. */
export function appliedEntries(cursor: Cursor, end: number, applied: AppliedFields): string[] {
  const texts: string[] = [];
  while (cursor.at < end) {
    const tag = cursor.tag(end);
    if (tag !== MANAGED_FIELDS) {
      cursor.skip(tag, end);
      continue;
    }
    const entryEnd = cursor.delimited(end);
    const text = entryText(new Cursor(cursor.bytes, cursor.at), entryEnd, applied);
    if (text) texts.push(text);
    cursor.at = entryEnd;
  }
  return texts;
}

function entryText(cursor: Cursor, end: number, applied: AppliedFields): string | undefined {
  const manager = optionalText(cursor, 1, end, undefined);
  const operation = optionalText(cursor, 2, end, undefined);
  if (!applied.wants(manager, operation)) return undefined;
  const apiVersion = optionalText(cursor, 3, end, undefined);
  const fieldsEnd = cursor.enter(1, cursor.enter(7, end));
  // The fields may be in CBOR. Without an entry, the apply is simply sent.
  if (cursor.at === fieldsEnd || cursor.bytes[cursor.at] !== OPEN_BRACE) return undefined;
  const fields = cursor.bytes.toString('utf8', cursor.at, fieldsEnd);
  cursor.at = fieldsEnd;
  const subresource = optionalText(cursor, 8, end, undefined);
  return `{"fieldsV1":${fields},${JSON.stringify({ manager, operation, apiVersion, subresource }).slice(1)}`;
}
