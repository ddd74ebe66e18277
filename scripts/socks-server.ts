import { createServer, type Server, type Socket } from 'node:net';

/**
 * A SOCKS5 server (RFC 1928 and 1929) for clients that write each message whole. It hands each client to `tunnel`, with
 * the `host:port` that it asks for. With `login` (`user:password`) it turns away those who lack it.
 */
export function socksServer(login: string | undefined, tunnel: (client: Socket, target: string) => void): Server {
  return createServer(async (client) => {
    const next = (): Promise<Buffer> => new Promise((resolve) => client.once('data', resolve));
    await next();
    client.write(Buffer.of(5, login ? 2 : 0));
    if (login) {
      const given = await next();
      const userEnd = 2 + given.readUInt8(1);
      const right = `${given.subarray(2, userEnd)}:${given.subarray(userEnd + 1)}` === login;
      client.write(Buffer.of(1, right ? 0 : 1));
      if (!right) return;
    }
    const request = await next();
    const host = request[3] === 1 ? request.subarray(4, 8).join('.') : request.subarray(5, -2);
    client.write(Buffer.of(5, 0, 0, 1, 0, 0, 0, 0, 0, 0));
    tunnel(client, `${host}:${request.readUInt16BE(request.length - 2)}`);
  });
}
