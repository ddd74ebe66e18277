import { once } from 'node:events';
import { connect, createServer } from 'node:net';
import { expect, onTestFinished, test } from 'vitest';
import { readBytes } from '../body.ts';
import { Http1Channel } from './http1.ts';

test('an answer whose chunks all arrive at once is read whole, and frees its connection', async () => {
  const answer = 'HTTP/1.1 200 OK\r\ntransfer-encoding: chunked\r\n\r\n3\r\none\r\n3\r\ntwo\r\n0\r\n\r\n';
  const server = createServer((socket) => {
    socket.on('data', () => socket.write(answer)).on('error', () => {});
  }).listen(0, '127.0.0.1');
  await once(server, 'listening');
  const { port } = server.address();
  const socket = connect(port, '127.0.0.1');
  const channel = new Http1Channel(
    new URL(`http://127.0.0.1:${port}`),
    async () => socket,
    1,
    () => {},
  );
  onTestFinished(() => {
    channel.destroy();
    server.close();
  });
  const response = await channel.send({ method: 'GET', path: '/', headers: {}, signal: new AbortController().signal });
  const freed = once(socket, 'free');
  expect(String(await readBytes(response))).toBe('onetwo');
  await freed;
});
