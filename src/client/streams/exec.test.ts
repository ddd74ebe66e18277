// A scripted server, for what the kubelet stand-in and a current API server cannot be made to do.
import { once } from 'node:events';
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { finished } from 'node:stream/promises';
import { expect, onTestFinished, test } from 'vitest';
import { WebSocketServer } from 'ws';
import { DecodeError, UsageError } from '../../core/errors.ts';
import { connect } from '../client.ts';
import { ApiError, ConnectionError } from '../errors.ts';
import { V4, V5 } from './channels.ts';

const SUCCESS = '{"status":"Success"}';
const status = (text) => Buffer.from(`\x03${text}`);
const failure = (message) =>
  JSON.stringify({
    status: 'Failure',
    reason: 'NonZeroExitCode',
    details: { causes: [{ reason: 'ExitCode', message }] },
  });

/** `answer` is a raw response in place of the upgrade. */
async function scripted(serve, { protocol = V5, answer = undefined, autoPong = true, ...options } = {}) {
  const requests = [];
  const upgrader = new WebSocketServer({ noServer: true, autoPong, handleProtocols: () => protocol });
  const server = createServer().on('upgrade', (request, socket, head) => {
    requests.push(request);
    socket.on('error', () => {});
    if (answer !== undefined) socket.end(answer);
    else if (!request.headers['sec-websocket-protocol'].includes(protocol))
      socket.end('HTTP/1.1 403 Forbidden\r\n\r\n');
    else upgrader.handleUpgrade(request, socket, head, serve);
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const dir = mkdtempSync(join(tmpdir(), 'kinform-exec-'));
  const config = {
    'current-context': 'a',
    contexts: [{ name: 'a', context: { cluster: 'a' } }],
    clusters: [{ name: 'a', cluster: { server: `http://127.0.0.1:${server.address().port}/prefix` } }],
  };
  writeFileSync(join(dir, 'config'), JSON.stringify(config));
  const kube = await connect({ ...options, kubeconfig: join(dir, 'config') });
  onTestFinished(async () => {
    await kube.close();
    server.close();
    for (const { socket } of requests) socket.destroy();
    rmSync(dir, { recursive: true });
  });
  return { kube, requests };
}

test.each([
  ['no status', [], ConnectionError],
  ['an empty status', [''], ConnectionError],
  ['half a status', ['{"status":"Succ'], ConnectionError],
  ['a status that says nothing', ['{}'], ApiError],
  ['a failure with the code 0', [failure('0')], DecodeError],
  ['a failure with no code', [failure('')], DecodeError],
])('an orderly close after %s is not an exit code', async (_, messages, Class) => {
  const { kube } = await scripted((socket) => {
    for (const message of messages) socket.send(status(message));
    socket.close();
  });
  await expect(kube.execOutput('shop/web', ['ls'])).rejects.toThrow(Class);
});

test('a tty of the wrong type is refused by its name', async () => {
  const { kube } = await scripted(undefined);
  await expect(kube.exec('shop/web', ['sh'], { tty: 'yes' })).rejects.toThrow('tty must be');
});

test('a status in pieces counts, as does output just after it', async () => {
  const { kube, requests } = await scripted((socket) => {
    for (const piece of [failure('137').slice(0, 9), failure('137').slice(9)]) socket.send(status(piece));
    socket.send(Buffer.from('\x01late'));
  });
  expect(await kube.execOutput('shop/web', ['ls'])).toEqual({ exitCode: 137, stdout: 'late', stderr: '' });
  expect(requests[0].url).toMatch(/^\/prefix\/api\/v1\/namespaces\/shop\/pods\/web\/exec\?/);
});

test.each([
  ['nothing', '', /the command may have run/],
  ['503', 'HTTP/1.1 503 Unavailable\r\nretry-after: 0\r\n\r\n', /HTTP 503/],
  ['200', 'HTTP/1.1 200 OK\r\n\r\n', /may not pass WebSockets on/],
])('an upgrade that is answered with %s is not sent again', async (_, answer, message) => {
  const { kube, requests } = await scripted(undefined, { answer });
  await expect(kube.execOutput('shop/web', ['ls'])).rejects.toThrow(message);
  expect(requests).toHaveLength(1);
});

test.each([
  ['pods "web" is forbidden: ', true],
  [`pods "web" is forbidden: ValidatingAdmissionPolicy 'no-exec' with binding 'all' denied request`, false],
])('the refusal %j gets advice on the verb create: %s', async (message, advised) => {
  const body = JSON.stringify({ kind: 'Status', reason: 'Forbidden', message });
  const { kube } = await scripted(undefined, { answer: `HTTP/1.1 403 Forbidden\r\n\r\n${body}` });
  const error = await kube.exec('shop/web', ['ls']).catch((error) => error);
  expect(error.message).toContain(message);
  expect(error.message.includes('"create"')).toBe(advised);
});

test('with v4 a command runs, but not one that would wait for the end of its input', async () => {
  const { kube } = await scripted((socket) => socket.send(status(SUCCESS)), { protocol: V4 });
  expect(await kube.execOutput('shop/web', ['ls'])).toMatchObject({ exitCode: 0 });
  await expect(kube.execOutput('shop/web', ['cat'], { input: 'a' })).rejects.toThrow(/from 1\.30/);
});

test('with v4, ending stdin is an error of that stream alone', async () => {
  let peer = null;
  const { kube } = await scripted(
    (socket) => {
      peer = socket;
    },
    { protocol: V4 },
  );
  const child = await kube.exec('shop/web', ['cat'], { stdin: true });
  await expect(finished(child.stdin.end('a'))).rejects.toThrow(UsageError);
  peer.send(status(SUCCESS));
  expect(await child.exited).toBe(0);
});

test('unanswered pings end a connection, but not while the server may be waiting to hand input over', async () => {
  let pings = 0;
  let peer = null;
  const serve = (socket) => {
    peer = socket.on('ping', (payload) => {
      peer.latest = payload;
      pings++;
    });
  };
  const { kube } = await scripted(serve, { autoPong: false, healthTimeoutMs: 500 });
  const child = await kube.exec('shop/web', ['sleep'], { stdin: true });
  child.stdin.write('unread');
  await expect.poll(() => pings, { timeout: 30_000 }).toBeGreaterThan(5);
  peer.pong(peer.latest);
  await expect(child.exited).rejects.toThrow(/did not answer a ping/);
});
