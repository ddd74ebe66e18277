import { createHash } from 'node:crypto';
import { createWriteStream } from 'node:fs';
import { basename } from 'node:path';
import { pipeline } from 'node:stream/promises';
import { readText } from '../../client/config/files.ts';
import { fetchUrl } from '../../client/transport/fetch-url.ts';
import { LimitError } from '../../core/errors.ts';
import { ControlPlaneError } from '../errors.ts';
import type { InstallContext } from './cache.ts';

const MIB = 2 ** 20;
const MAX_DOWNLOAD_BYTES = 1024 * MIB;

export interface Checksum {
  readonly algorithm: 'sha256' | 'sha512';
  readonly hex: string;
}

interface Download {
  readonly body: AsyncIterable<Buffer>;
  /** Zero if the server does not say. */
  readonly size: number;
}

/** A mirror's URL may hold a password or a signature. */
function shown(url: URL): string {
  return `${url.origin}${url.pathname}`;
}

async function get(url: URL, { env, signal }: InstallContext): Promise<Download> {
  const trustAdvice = 'if a proxy or a mirror has its own certificate authority, name it in NODE_EXTRA_CA_CERTS';
  const response = await fetchUrl(url, { env, signal, trustAdvice }).catch((cause: Error) => {
    throw new ControlPlaneError(`cannot download ${shown(url)}: ${cause.message}`, { cause });
  });
  if (response.statusCode !== 200) {
    response.destroy();
    throw new ControlPlaneError(`cannot download ${shown(url)}: HTTP ${response.statusCode}`);
  }
  return { body: response, size: Number(response.headers['content-length'] ?? 0) };
}

export async function downloadText(url: URL, context: InstallContext): Promise<string> {
  return readText((await get(url, context)).body, shown(url));
}

/** Saves `url` as `path`, and rejects unless it has the checksum. */
export async function downloadFile(url: URL, path: string, checksum: Checksum, context: InstallContext): Promise<void> {
  const name = basename(url.pathname);
  const hash = createHash(checksum.algorithm);
  context.progress(`downloading ${shown(url)}`);
  const { body, size } = await get(url, context);
  const step = size > 0 ? size / 5 : 10 * MIB;
  let received = 0;
  async function* measured(): AsyncGenerator<Buffer> {
    for await (const chunk of body) {
      const before = received;
      received += chunk.length;
      if (Math.max(size, received) > MAX_DOWNLOAD_BYTES) throw new LimitError('it is over the limit of 1 GiB');
      if (Math.floor(received / step) > Math.floor(before / step)) {
        const share = size >= received ? ` (${Math.round((100 * received) / size)}%)` : '';
        context.progress(`${name}: ${(received / MIB).toFixed(1)} MiB${share}`);
      }
      hash.update(chunk);
      yield chunk;
    }
  }
  await pipeline(measured, createWriteStream(path)).catch((cause: Error) => {
    throw new ControlPlaneError(`cannot download ${shown(url)}: ${cause.message}`, { cause });
  });
  if (hash.digest('hex') !== checksum.hex.toLowerCase()) {
    throw new ControlPlaneError(`${name} does not have its published ${checksum.algorithm} checksum`);
  }
}
