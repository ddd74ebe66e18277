import { InvalidArgumentError } from 'commander';
import { keyOf } from '../../api/key.ts';
import type { KubeObject } from '../../api/object.ts';
import { KinformError } from '../../core/errors.ts';
import { parsePathArgument } from '../wait/field.ts';
import { evaluate } from '../wait/jsonpath.ts';
import type { Path } from '../wait/jsonpath-parser.ts';

/** What `--sort-by` found in an object. */
export type SortValue = string | number | undefined;

/** Where an object stands in the order. No two objects of a resource have the same. */
export interface SortKey {
  readonly value: SortValue;
  readonly name: string;
}

export function parseSortBy(text: string): Path {
  const { path, rest } = parsePathArgument(text);
  if (rest) throw new InvalidArgumentError('Write one JSONPath, such as .metadata.creationTimestamp.');
  return path;
}

/** The first value that `path` leads to. A quantity such as `500Mi` becomes its number. */
export function sortValueOf(path: Path, object: unknown): SortValue {
  let value: unknown;
  try {
    [value] = evaluate(path, object);
  } catch (error) {
    // An object that the path does not fit, such as one with text in place of a list, must still be shown.
    if (!(error instanceof KinformError)) throw error;
  }
  if (typeof value === 'string') return quantityOf(value) ?? value;
  return typeof value === 'number' || typeof value === 'boolean' ? Number(value) : undefined;
}

const QUANTITY = /^([+-]?(?:\d+(?:\.\d*)?|\.\d+)(?:[eE][+-]?\d+)?)(?:([KMGTPE])i|([numkMGTPE]))?$/;

function quantityOf(text: string): number | undefined {
  const [, digits, binary, decimal] = QUANTITY.exec(text) ?? [];
  if (!digits) return undefined;
  if (binary) return Number(digits) * 1024 ** ' KMGTPE'.indexOf(binary);
  return Number(digits) * 1000 ** ('num kMGTPE'.indexOf(decimal ?? ' ') - 3);
}

/** Text whose plain order is the natural order of `text`, in which `web-2` comes before `web-10`. */
function natural(text: string): string {
  return text.replace(/\d+/g, (run) => {
    const digits = run.replace(/^0+/, '');
    return `\0${String.fromCharCode(digits.length)}${digits}${String.fromCharCode(run.length)}`;
  });
}

/** Among equal values, objects stand in the natural order of their namespaces and names. */
export function sortKeyOf(object: KubeObject, value: SortValue): SortKey {
  return { value, name: natural(keyOf(object)) };
}

/** Objects without a value come first, then numbers, then text. */
export function compareKeys(a: SortKey, b: SortKey): number {
  const rank = (value: SortValue): number => (value === undefined ? 0 : typeof value === 'number' ? 1 : 2);
  if (a.value === b.value) return a.name < b.name ? -1 : Number(a.name > b.name);
  return rank(a.value) - rank(b.value) || ((a.value as string) < (b.value as string) ? -1 : 1);
}
