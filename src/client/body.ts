import { DecodeError, LimitError, UsageError } from '../core/errors.ts';
import { MAX_EVENT_BYTES } from '../core/limits.ts';
import { TruncatedError } from './codec/wire.ts';
import { ConnectionError, type Status } from './errors.ts';
import type { HttpResponse } from './transport/http.ts';

/** The server refuses objects nested 10,000 deep; JSON.stringify overflows the stack before that. */
const MAX_DEPTH = 1000;
/** Past this, even the simplest recursive function overflows Node's stack. */
const MAX_ANSWER_DEPTH = 8000;
const LONE_SURROGATE = /\p{Surrogate}/u;

/** JSON for a request. It refuses a number that would not reach the server as the caller or the server had it. */
export function encodeBody(value: unknown): string {
  return JSON.stringify(jsonValue(value));
}

/** A copy of a value in which all is plain JSON or undefined, and text is well formed. It refuses what `encodeBody` refuses. */
export function jsonValue(given: unknown, path: (string | number)[] = []): unknown {
  if (typeof given !== 'object' && typeof given !== 'bigint') return checkedScalar(given, path);
  const { toJSON } = (given ?? {}) as { toJSON?: unknown };
  const value = typeof toJSON === 'function' ? toJSON.call(given) : given;
  // An invalid Date would be written as null, which removes the field.
  if (value === null && given instanceof Date) return checkedScalar(Number.NaN, path);
  if (typeof value !== 'object' || value === null) return checkedScalar(value, path);
  if (path.length > MAX_DEPTH) throw new LimitError(`the object is circular, or nested over ${MAX_DEPTH} deep`);
  if (value instanceof Number || value instanceof String || value instanceof Boolean)
    return jsonValue(value.valueOf(), path);
  const isList = Array.isArray(value);
  const copy = isList ? [...value] : withWellFormedKeys(value);
  for (const step of isList ? copy.keys() : Object.keys(copy)) {
    const item = copy[step];
    if (typeof item === 'string' && !LONE_SURROGATE.test(item)) continue;
    path.push(step);
    const copied = jsonValue(item, path);
    copy[step] = isList ? (copied ?? null) : copied;
    path.pop();
  }
  return copy;
}

/** Half of a surrogate pair becomes U+FFFD, as in the server's JSON parser. Its YAML parser, which reads an apply, refuses one. */
export function wellFormed(text: string): string {
  return Buffer.from(text).toString();
}

function withWellFormedKeys<T extends object>(object: T): T {
  if (!Object.keys(object).some((key) => LONE_SURROGATE.test(key))) return { ...object };
  return Object.fromEntries(Object.entries(object).map(([key, item]) => [wellFormed(key), item])) as T;
}

function checkedScalar(value: unknown, path: readonly (string | number)[]): unknown {
  if (typeof value === 'string') return wellFormed(value);
  if (typeof value === 'function' || typeof value === 'symbol') return undefined;
  const problem = numberProblem(value);
  if (!problem) return value;
  const steps = path.map((step) => (/^[A-Za-z_]\w*$/.test(`${step}`) ? `.${step}` : `[${JSON.stringify(step)}]`));
  throw new UsageError(`cannot write ${steps.join('').replace(/^\./, '')}: ${problem}`);
}

function numberProblem(value: unknown): string | undefined {
  if (typeof value !== 'number' && typeof value !== 'bigint') return undefined;
  if (!Number.isFinite(value)) return `the ${typeof value} ${value} has no JSON form`;
  // Past 2^63 the server holds a float too, so nothing was lost in reading it.
  const size = Math.abs(Number(value));
  if (size <= Number.MAX_SAFE_INTEGER || size > 2 ** 63) return undefined;
  return `${value} is beyond 2^53, so it may have been rounded when read; patch only the fields that you change`;
}

export async function readBytes(response: HttpResponse): Promise<Buffer> {
  const whole = response.arrived?.();
  if (whole) return whole;
  const chunks: Buffer[] = [];
  let size = 0;
  for await (const chunk of response.body) {
    size += chunk.length;
    if (size > MAX_EVENT_BYTES) throw new LimitError(`the response is over the limit of ${MAX_EVENT_BYTES} bytes`);
    chunks.push(chunk);
  }
  return Buffer.concat(chunks);
}

export function contentTypeOf({ headers }: HttpResponse): string {
  return String(headers['content-type'] ?? '');
}

export async function readJson<T>(response: HttpResponse): Promise<T> {
  let text: string | undefined;
  try {
    text = (await readBytes(response)).toString();
    return frozenAnswer(JSON.parse(text));
  } catch (error) {
    if (text === undefined || error instanceof LimitError) throw asLostConnection(error);
    const type = contentTypeOf(response);
    if (text === '' ? type.includes('json') && response.status !== 204 : isUnfinishedJson(text)) throw cutShort();
    // The parser's message quotes the text, which may be a Secret's.
    throw new DecodeError(`the server's answer (${type || 'no content type'}) is not valid JSON`);
  }
}

/** Freezes one level at a time, so that the limit does not depend on the size of the stack. */
function frozenAnswer<T>(answer: T): T {
  let level: unknown[] = typeof answer === 'object' && answer !== null ? [answer] : [];
  for (let depth = 0; level.length > 0; depth++) {
    if (depth > MAX_ANSWER_DEPTH) throw new LimitError(`the server's answer is nested over ${MAX_ANSWER_DEPTH} deep`);
    const below: unknown[] = [];
    for (const value of level) {
      for (const item of Object.values(Object.freeze(value) as object)) {
        if (typeof item === 'object' && item !== null) below.push(item);
      }
    }
    level = below;
  }
  return answer;
}

/** Whether `text` opens an object or an array and never closes it. */
function isUnfinishedJson(text: string): boolean {
  if (!/^\s*[{[]/.test(text)) return false;
  let depth = 0;
  let inString = false;
  for (let at = 0; at < text.length; at++) {
    const character = text[at] as string;
    if (character === '"') inString = !inString;
    else if (inString) at += character === '\\' ? 1 : 0;
    else if ('{['.includes(character)) depth++;
    else if ('}]'.includes(character) && --depth === 0) return false;
  }
  return true;
}

/** A proxy that loses its own connection may end the body cleanly. That is a lost connection all the same. */
export function cutShort(cause?: Error): ConnectionError {
  return new ConnectionError(cause?.message ?? "the server's answer was cut short", true, { cause });
}

/** A decoder's complaint that its input stopped short, as a ConnectionError. Any other error is returned as it is. */
export function asLostConnection(error: unknown): unknown {
  return error instanceof TruncatedError ? cutShort(error) : error;
}

/** The Status in an error response, or one made from whatever a proxy sent instead. */
export function statusOf(body: Buffer, contentType: string, code: number): Status {
  const text = body.toString();
  try {
    const status = JSON.parse(text);
    if (status.kind === 'Status') return status;
  } catch {}
  const excerpt = contentType.startsWith('text/plain')
    ? text
        .slice(0, 300)
        .replace(/\p{Cc}+/gu, ' ')
        .trim()
    : '';
  return { message: `HTTP ${code}${excerpt ? `: ${excerpt}` : contentType && ` (${contentType})`}` };
}
