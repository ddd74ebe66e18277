import { randomInt } from 'node:crypto';
import { createServer } from 'node:net';
import { ControlPlaneError } from './errors.ts';

export const LOOPBACK = '127.0.0.1';

/**
 * A free port below the range that systems lend to outgoing connections. One from inside that range could be
 * taken while its server restarts, even by a client that is dialling that very port.
 */
export async function freePort(): Promise<number> {
  for (let attempt = 0; attempt < 100; attempt++) {
    const port = randomInt(15_000, 30_000);
    if (await isFree(port)) return port;
  }
  throw new ControlPlaneError(`cannot find a free port on ${LOOPBACK}`);
}

function isFree(port: number): Promise<boolean> {
  return new Promise((resolve) => {
    const server = createServer().on('error', () => resolve(false));
    server.listen(port, LOOPBACK, () => server.close(() => resolve(true)));
  });
}
