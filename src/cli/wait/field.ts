import { InvalidArgumentError } from 'commander';
import { KinformError, LimitError, toError } from '../../core/errors.ts';
import { evaluate, kindOf } from './jsonpath.ts';
import { type Path, parsePath } from './jsonpath-parser.ts';

export interface WantedField {
  /** The path and the value as the user wrote them. */
  readonly text: string;
  readonly path: Path;
  /** Undefined means that the field need only exist. */
  readonly value: string | undefined;
}

/** `parsePath`, with its errors as commander reports them. */
export function parsePathArgument(text: string): ReturnType<typeof parsePath> {
  try {
    return parsePath(text);
  } catch (error) {
    throw new InvalidArgumentError(toError(error).message);
  }
}

/** Reads `PATH` or `PATH=VALUE`. Quotes and spaces around the value are dropped, as kubectl drops them. */
export function parseField(text: string): WantedField {
  const { path, rest } = parsePathArgument(text);
  if (!rest) return { text, path, value: undefined };
  const value = /^=(?!=)['"]*([^'"](?:.*[^'"])?)/s.exec(rest)?.[1];
  if (value) return { text, path, value: value.trim() };
  throw new InvalidArgumentError(
    "Write jsonpath=PATH or jsonpath=PATH=VALUE, such as jsonpath='{.status.phase}'=Running.",
  );
}

/** Throws if the path leads to several values, or if a list or a map would have to equal the wanted value. */
export function hasField(object: object, { path, value: wanted }: WantedField): boolean {
  const values = evaluate(path, object);
  if (values.length > 1) throw new KinformError(`the path matches ${values.length} values; narrow it to one`);
  const [value] = values;
  if (value === undefined || wanted === undefined) return value !== undefined;
  // This is how Go, and so kubectl, spells null.
  if (value === null) return wanted === '<nil>';
  if (typeof value === 'object') throw new KinformError(`the path leads to ${kindOf(value)}; name one value in it`);
  if (typeof value !== 'number' || Number.isSafeInteger(value)) return String(value).trim() === wanted;
  // Go and JavaScript spell fractions differently, so they are compared as numbers.
  if (Number(wanted) !== value) return false;
  if (Number.isInteger(value)) throw new LimitError('the path leads to a number of 2^53 or more, which is not exact');
  return true;
}
