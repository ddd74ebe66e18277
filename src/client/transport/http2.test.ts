import { once } from 'node:events';
import { constants, createServer } from 'node:http2';
import { connect } from 'node:net';
import { expect, onTestFinished, test } from 'vitest';
import { Http2Channel } from './http2.ts';

async function opened() {
  const server = createServer().listen(0, '127.0.0.1');
  await once(server, 'listening');
  const { port } = server.address();
  const { signal } = new AbortController();
  const owner = { probeRequest: () => expect.unreachable(), onSilent() {}, onTrouble() {} };
  const socket = connect(port, '127.0.0.1');
  const channel = new Http2Channel(`http://127.0.0.1:${port}`, socket, 60_000, owner);
  onTestFinished(() => {
    channel.destroy();
    server.close();
  });
  const code = new Promise((resolve) => {
    server.once('stream', (stream) => {
      stream
        .on('error', () => {})
        .on('close', () => resolve(stream.rstCode))
        .respond();
      stream.write('first');
    });
  });
  await channel.open(signal);
  const { body } = await channel.send({ method: 'GET', path: '/', headers: {}, signal });
  return { channel, socket, body, code };
}

test('a reader that stops early ends its stream with CANCEL', async () => {
  const { body, code } = await opened();
  for await (const _ of body) break;
  expect(await code).toBe(constants.NGHTTP2_CANCEL);
});

// The corruption itself shows only under a memory checker, so this checks the condition for it.
test("a channel that is destroyed inside Node's callback for a frame ends its session only after that", async () => {
  const { channel, socket } = await opened();
  channel.destroy();
  await new Promise((resolve) => process.nextTick(resolve));
  expect([channel.available, socket.destroyed]).toEqual([false, false]);
  await channel.closed;
});
