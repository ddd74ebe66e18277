import { createReadStream } from 'node:fs';
import { stat } from 'node:fs/promises';
import { getSystemErrorMap } from 'node:util';
import { ConfigError, LimitError, toError } from '../../core/errors.ts';
import { checkPath } from '../../core/options.ts';
import { isQuotable, quotePath } from '../../core/quote-path.ts';
import { legacyHookDecode } from '../../vendor/encoding.ts';

/** Holds a kubeconfig of some two thousand clusters with inline certificates, or any operator's bundle of CRDs. */
export const MAX_FILE_BYTES = 16 * 1024 * 1024;

/** The text of a stream, in UTF-8 or as its byte order mark says. `subject` names it in errors. */
export async function readText(source: AsyncIterable<Buffer>, subject: string): Promise<string> {
  const chunks: Buffer[] = [];
  let size = 0;
  try {
    for await (const chunk of source) {
      size += chunk.length;
      if (size > MAX_FILE_BYTES) break;
      chunks.push(chunk);
    }
  } catch (cause) {
    throw new ConfigError(`cannot read ${subject}: ${systemReason(cause)}`, { cause });
  }
  if (size > MAX_FILE_BYTES) throw new LimitError(`${subject} is larger than the limit of ${MAX_FILE_BYTES >> 20} MiB`);
  return legacyHookDecode(Buffer.concat(chunks));
}

/** The text of a file or a pipe. `role` says in errors what it is for, such as `the kubeconfig`. */
export async function readTextFile(path: string, role: string): Promise<string> {
  checkPath(role, path);
  return readText(chunksOf(path), `${role} ${quotePath(path)}`);
}

/** As `readTextFile`, for a path that is read more than once. A pipe would then be empty, or wait for ever. */
export async function rereadTextFile(path: string, role: string): Promise<string> {
  const found = await stat(path).catch(() => undefined);
  if (found?.isFIFO()) throw new ConfigError(`${role} ${quotePath(path)} is a pipe, which can be read only once`);
  return readTextFile(path, role);
}

async function* chunksOf(path: string): AsyncGenerator<Buffer> {
  try {
    yield* createReadStream(path);
  } catch (error) {
    if (isQuotable(path)) throw error;
    // Node's error holds the path, in its message and as a property.
    const { code, errno } = error as NodeJS.ErrnoException;
    throw Object.assign(new Error(systemReason(error)), { code, errno });
  }
}

/** As `readTextFile`, but undefined where there is no such file. */
export async function readOptionalFile(path: string, role: string): Promise<string | undefined> {
  try {
    return await readTextFile(path, role);
  } catch (error) {
    if ((toError(error).cause as NodeJS.ErrnoException | undefined)?.code === 'ENOENT') return undefined;
    throw error;
  }
}

/** The system's words for a failure, without the arguments that Node adds to its message. */
export function systemReason(error: unknown): string {
  const { errno = 0, code = 'unknown error' } = error as NodeJS.ErrnoException;
  return getSystemErrorMap().get(errno)?.[1] ?? code;
}
