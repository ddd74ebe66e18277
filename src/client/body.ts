import { DecodeError, LimitError, UsageError } from '../core/errors.ts';
import { deepFreeze } from '../core/freeze.ts';
import { MAX_EVENT_BYTES } from '../core/limits.ts';
import type { Status } from './errors.ts';
import type { HttpResponse } from './transport/http.ts';

/** The server refuses objects nested 10,000 deep; JSON.stringify overflows the stack before that. */
const MAX_DEPTH = 1000;

/** JSON for a request. It refuses a number that would not reach the server as the caller or the server had it. */
export function encodeBody(value: unknown): string {
  return JSON.stringify(jsonValue(value));
}

/** A copy of a value in which all is plain JSON or undefined. It refuses what `encodeBody` refuses. */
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
  const copy = isList ? [...value] : { ...value };
  for (const step of isList ? copy.keys() : Object.keys(copy)) {
    const item = copy[step];
    if (typeof item === 'string') continue;
    path.push(step);
    const copied = jsonValue(item, path);
    copy[step] = isList ? (copied ?? null) : copied;
    path.pop();
  }
  return copy;
}

function checkedScalar(value: unknown, path: readonly (string | number)[]): unknown {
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
  const text = (await readBytes(response)).toString();
  try {
    return deepFreeze(JSON.parse(text));
  } catch {
    // The parser's message quotes the text, which may be a Secret's.
    throw new DecodeError(`the server's answer (${contentTypeOf(response) || 'no content type'}) is not valid JSON`);
  }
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
