import { once } from 'node:events';
import http from 'node:http';
import https from 'node:https';
import net from 'node:net';
import { onTestFinished } from 'vitest';
import { socksServer } from '../../scripts/socks-server.ts';
import { plane } from './cluster.ts';

/**
 * A proxy on loopback that lasts for one test. It records where it is asked to go, and always goes to the
 * control plane. With `login` (`user:password`) it turns away those who lack it.
 */
export async function startProxy(scheme, login?, upstream = plane.url) {
  const targets = [];
  const sockets = new Set();
  const track = (socket) => sockets.add(socket.on('error', () => {})) && socket;
  const tunnel = (client, target) => {
    targets.push(target);
    client.pipe(track(net.connect(Number(new URL(upstream).port), '127.0.0.1'))).pipe(client);
  };
  const server = scheme === 'socks5' ? socksServer(login, tunnel) : await connectServer(scheme, login, tunnel);
  await once(server.on('connection', track).listen(0, '127.0.0.1'), 'listening');
  const cut = () => {
    for (const socket of sockets) socket.destroy();
  };
  onTestFinished(() => {
    server.close();
    cut();
  });
  const url = (credentials = '') => `${scheme}://${credentials && `${credentials}@`}127.0.0.1:${server.address().port}`;
  return { url, targets, cut };
}

async function connectServer(scheme, login, tunnel) {
  const server = scheme === 'https' ? https.createServer(await plane.servingCertificate()) : http.createServer();
  return server.on('connect', ({ url, headers }, client) => {
    client.on('error', () => {});
    if (login && headers['proxy-authorization'] !== `Basic ${btoa(login)}`) {
      client.end('HTTP/1.1 407 Proxy Authentication Required\r\n\r\n');
      return;
    }
    client.write('HTTP/1.1 200 OK\r\n\r\n');
    tunnel(client, url);
  });
}
