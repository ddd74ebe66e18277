import { X509Certificate } from 'node:crypto';
import { once } from 'node:events';
import { mkdtemp, rm, writeFile } from 'node:fs/promises';
import { connect as dial } from 'node:net';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { connect } from 'node:tls';
import { expect, onTestFinished, test } from 'vitest';
import { silentLogger } from '../core/logger.ts';
import { Authority } from '../testing/authority.ts';
import { Endpoints } from './endpoints.ts';
import { HttpServer } from './http-server.ts';
import { pageHandler } from './pages.ts';

const LOCAL = { host: '127.0.0.1', port: 0 };

function serverOf(pages, options?) {
  const server = new HttpServer(pageHandler(new Map(Object.entries(pages)), options));
  onTestFinished(() => server.close(0));
  return server;
}

async function ask(port, path, method = 'GET') {
  const response = await fetch(`http://127.0.0.1:${port}${path}`, { method });
  return [response.status, await response.text()];
}

/** A server whose one page waits for the test, and a request that has reached that page. */
async function busyServer() {
  let reach: (answer: (page: object) => void) => void;
  const reached = new Promise<(page: object) => void>((resolve) => (reach = resolve));
  const server = serverOf({ '/': () => new Promise((answer) => reach(answer)) });
  const response = fetch(`http://127.0.0.1:${await server.listen(LOCAL)}/`);
  return { server, response, answer: await reached };
}

async function secureServer() {
  const dir = await mkdtemp(join(tmpdir(), 'kinform-server-'));
  onTestFinished(() => rm(dir, { recursive: true }));
  const files = { certFile: join(dir, 'tls.crt'), keyFile: join(dir, 'tls.key') };
  const authority = await Authority.create();
  const renew = async () => {
    const { cert, key } = await authority.serving();
    await Promise.all([writeFile(files.certFile, cert), writeFile(files.keyFile, key)]);
    return new X509Certificate(cert).fingerprint256;
  };
  const first = await renew();
  const server = serverOf({});
  const port = await server.listenSecurely({ ...LOCAL, ...files, reloadMs: 10 });
  const served = async () => {
    const socket = connect({ ...LOCAL, port, ca: authority.cert });
    await once(socket, 'secureConnect');
    const { fingerprint256 } = socket.getPeerCertificate();
    socket.destroy();
    return fingerprint256;
  };
  return { server, port, first, renew, served };
}

test('a page is found by its path, and a wrong path, a wrong method or a throw gets its code', async () => {
  const pages = { '/ok': () => ({ body: 'ok' }), '/broken': () => Promise.reject(new Error('no data')) };
  const strict = await serverOf(pages).listen(LOCAL);
  expect(await ask(strict, '/ok?verbose')).toEqual([200, 'ok']);
  expect(await ask(strict, '/other')).toEqual([404, 'not found\n']);
  expect(await ask(strict, '/ok', 'POST')).toEqual([405, 'use GET\n']);
  expect(await ask(strict, '/broken')).toEqual([500, 'no data\n']);
  const lenient = await serverOf(pages, { anyMethod: true, describeFailure: () => 'hidden' }).listen(LOCAL);
  expect(await ask(lenient, '/ok', 'POST')).toEqual([200, 'ok']);
  expect(await ask(lenient, '/broken')).toEqual([500, 'hidden\n']);
});

test('a close answers the request in progress, and tells its client not to reuse the connection', async () => {
  const { server, response, answer } = await busyServer();
  const closed = server.close(Infinity);
  await expect.poll(() => server.port).toBeUndefined();
  answer({ body: 'late' });
  expect((await response).headers.get('connection')).toBe('close');
  expect(await (await response).text()).toBe('late');
  await closed;
});

test('a close drops a request that outlasts the grace', async () => {
  const { server, response } = await busyServer();
  await Promise.all([server.close(1), expect(response).rejects.toThrow()]);
});

test('a close ends a connection that never began its TLS handshake', async () => {
  const { server, port, served } = await secureServer();
  const silent = dial({ ...LOCAL, port }).on('error', () => {});
  const ended = new Promise((resolve) => silent.resume().on('close', resolve));
  await once(silent, 'connect');
  // Connections are accepted in order, so the server now holds the silent one.
  await served();
  await Promise.all([server.close(Infinity), ended]);
});

test('a new certificate is served without a restart', async () => {
  const { first, renew, served } = await secureServer();
  expect(await served()).toBe(first);
  const second = await renew();
  await expect.poll(served, { timeout: 30_000 }).toBe(second);
});

test('endpoints of one address share a server, even when they are opened at the same time', async () => {
  const endpoints = new Endpoints('pages', silentLogger);
  onTestFinished(() => endpoints.close());
  const [a, b] = await Promise.all(['/a', '/b'].map((body) => endpoints.serve(LOCAL, { [body]: () => ({ body }) })));
  expect(a).toBe(b);
  expect(await ask(a, '/b')).toEqual([200, '/b']);
});
