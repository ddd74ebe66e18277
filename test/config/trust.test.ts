// Which servers are trusted. A real API server cannot say what reached it before a refusal, so the chains are served here.
import { KeyObject, webcrypto } from 'node:crypto';
import { rmSync } from 'node:fs';
import https from 'node:https';
import net from 'node:net';
import { pipeline } from 'node:stream';
import tls from 'node:tls';
import { ConfigError, ConfigMap, InformerFactory } from 'kinform';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { silentLogger } from '../../src/core/logger.ts';
import { Authority } from '../../src/testing/authority.ts';
import * as x509 from '../../src/vendor/x509.ts';
import { uniqueName } from '../support/plane.ts';
import { Spawned } from '../support/process.ts';
import { account, admin, namespace, open, plane, whoami } from './cluster.ts';
import { base64, kubeconfigOf, listen, scratch } from './fixtures.ts';

const ALGORITHM = { name: 'ECDSA', namedCurve: 'P-256', hash: 'SHA-256' };
const day = (offset) => new Date(Date.now() + offset * 86_400_000);
const EXPIRED = { notAfter: day(-1) };

async function issue(name, issuer, extensions, validity = {}) {
  const keys = await webcrypto.subtle.generateKey(ALGORITHM, true, ['sign', 'verify']);
  const cert = await x509.X509CertificateGenerator.create({
    subject: `CN=${name}`,
    issuer: `CN=${issuer?.name ?? name}`,
    publicKey: keys.publicKey,
    signingKey: (issuer?.keys ?? keys).privateKey,
    signingAlgorithm: ALGORITHM,
    notBefore: day(-2),
    notAfter: day(2),
    extensions,
    ...validity,
  });
  const key = KeyObject.from(keys.privateKey).export({ type: 'pkcs8', format: 'pem' });
  return { name, keys, key, cert: `${cert.toString('pem')}\n` };
}

const signs = (depth?) => [
  new x509.BasicConstraintsExtension(true, depth, true),
  new x509.KeyUsagesExtension(x509.KeyUsageFlags.keyCertSign, true),
];
const named = (value) => new x509.SubjectAlternativeNameExtension([{ type: net.isIP(value) ? 'ip' : 'dns', value }]);
const serving = (issuer, validity?) => issue('server', issuer, [named('127.0.0.1')], validity);
const chain = (leaf, ...rest) => ({ key: leaf.key, cert: [leaf, ...rest].map(({ cert }) => cert).join('') });

const root = await issue('root', undefined, signs());
const middle = await issue('middle', root, signs());
const sibling = await issue('sibling', root, signs());
const namesake = await issue('middle', root, signs());
const lower = await issue('lower', middle, signs());
const expired = await issue('expired', root, signs(), EXPIRED);
const early = await issue('early', root, signs(), { notBefore: day(1) });
const last = await issue('last', root, signs(0));
const tooDeep = await issue('too deep', last, signs());
const oldRoot = await issue('old root', undefined, signs(), EXPIRED);
const underOld = await issue('under old', oldRoot, signs());
const leaf = await serving(middle);
const expiredLeaf = await serving(middle, EXPIRED);
const underExpired = await serving(expired);
const selfSigned = await serving(undefined);
const elsewhere = await issue('server', middle, [named('other.kinform.test')]);
const forClients = [named('127.0.0.1'), new x509.ExtendedKeyUsageExtension([x509.ExtendedKeyUsage.clientAuth])];
const damaged = { cert: '-----BEGIN CERTIFICATE-----\nAAAA\n-----END CERTIFICATE-----\n' };
const NAME = 'api.kinform.test';

// What it is, whether it is trusted, the kubeconfig's CA, what the server sends, and the tls-server-name.
const CHAINS = [
  ['a root', true, [root], [leaf, middle]],
  ['a root, without the intermediate', false, [root], [leaf]],
  ['an intermediate', true, [middle], [leaf]],
  ['an intermediate, with the whole chain sent', true, [middle], [leaf, middle, root]],
  ['an intermediate two levels up', true, [middle], [await serving(lower), lower]],
  ['an intermediate under an expired root', true, [underOld], [await serving(underOld), underOld, oldRoot]],
  ['an intermediate beside its expired root', true, [oldRoot, underOld], [await serving(underOld)]],
  ['an intermediate after a damaged block', true, [sibling, damaged, middle], [leaf]],
  ['a sibling intermediate', false, [sibling], [leaf, middle, root]],
  ['a sibling that the server also sends', false, [sibling], [leaf, sibling, middle, root]],
  ['an intermediate of the same name', false, [namesake], [leaf, middle, root]],
  ['an intermediate below the issuer', false, [lower], [leaf, middle, root]],
  ['an expired intermediate', false, [expired], [underExpired, expired, root]],
  ['an intermediate that is not valid yet', false, [early], [await serving(early)]],
  ['an intermediate whose path length is passed', false, [last], [await serving(tooDeep), tooDeep]],
  ['an expired leaf', false, [middle], [expiredLeaf]],
  ['a leaf for clients only', false, [middle], [await issue('server', middle, forClients)]],
  ['a wrong name', false, [middle], [elsewhere]],
  ['a tls-server-name', true, [middle], [elsewhere], 'OTHER.kinform.test.'],
  ['a wildcard', true, [middle], [await issue('server', middle, [named('*.kinform.test')])], NAME],
  ['a partial wildcard', false, [middle], [await issue('server', middle, [named('a*.kinform.test')])], NAME],
  ['a common name alone', false, [middle], [await issue(NAME, middle, [])], NAME],
  ['a wildcard for one label', false, [middle], [await issue('server', middle, [named('*.test')])], NAME],
  ['a name with a leading dot', false, [middle], [elsewhere], '.kinform.test'],
  ['an address with a zone', false, [middle], [leaf], '::1%lo'],
  ['a pinned leaf beside its expired issuer', true, [underExpired, expired], [underExpired]],
  ['a pinned leaf', true, [leaf], [leaf]],
  ['a pinned leaf, with the whole chain sent', true, [leaf], [leaf, middle, root]],
  ['a pinned leaf that signs itself', true, [selfSigned], [selfSigned]],
  ['a pinned leaf that has expired', false, [expiredLeaf], [expiredLeaf]],
  ['a pinned leaf with a wrong name', false, [elsewhere], [elsewhere]],
  ['another pinned leaf', false, [await serving(middle)], [leaf, middle, root]],
  ['a pinned leaf as an issuer', false, [leaf], [await issue('forged', leaf, [named('127.0.0.1')]), leaf]],
];

const client = await (await Authority.create()).client('ann', []);
const user = { token: 't', 'client-certificate-data': base64(client.cert), 'client-key-data': base64(client.key) };

/** Serves `sent`, and records the requests and client certificates that reach it. */
async function serve(sent) {
  const heard = [];
  const server = https.createServer({ ...chain(...sent), requestCert: true, rejectUnauthorized: false });
  server.on('secureConnection', (socket) => socket.getPeerCertificate().raw && heard.push('a client certificate'));
  server.on('clientError', (_, socket) => socket.destroy());
  server.on('request', ({ url }, response) => heard.push(url) && response.end('{}'));
  server.on('connect', ({ url }, socket) => heard.push(url) && tunnel(url, socket));
  const url = `https://127.0.0.1:${await listen(server)}`;
  const idle = () => expect.poll(() => new Promise((done) => server.getConnections((_, count) => done(count)))).toBe(0);
  return { url, heard, idle };
}

function tunnel(target, socket) {
  socket.write('HTTP/1.1 200 OK\r\n\r\n');
  pipeline(socket, net.connect(Number(target.split(':')[1]), '127.0.0.1'), socket, () => {});
}

/** Asserts that kinform and kubectl both connect, or that neither does and `peer` hears nothing. */
async function compare(trusted, peer, ca, cluster) {
  const files = scratch();
  const authority = base64(ca.map(({ cert }) => cert).join(''));
  const kubeconfig = files.write('config', kubeconfigOf({ ...cluster, 'certificate-authority-data': authority }, user));
  const kube = await open({ kubeconfig });
  const outcome = await kube.request({ path: '/version', retry: false }).catch((error) => error);
  if (trusted) expect(outcome).toEqual({});
  else {
    expect(outcome.message).toMatch(cluster['proxy-url'] ? /cannot trust|through the proxy/ : 'cannot trust');
    await peer.idle();
    expect(peer.heard).toEqual([]);
  }
  const options = { kubeconfig, env: { HOME: files.directory } };
  const { code, stderr } = await new Spawned(plane.binaries.kubectl, ['get', '--raw', '/version'], options).exited;
  expect({ code, x509: stderr.includes('x509: ') }, stderr).toEqual({ code: trusted ? 0 : 1, x509: !trusted });
}

describe('kinform and kubectl agree', () => {
  test.each(CHAINS)('on %s: %s', async (_, trusted, ca, sent, name) => {
    const server = await serve(sent);
    await compare(trusted, server, ca, { server: server.url, 'tls-server-name': name });
  });

  const some = CHAINS.filter(([what]) => /^(an intermediate|a (sibling|wrong|pinned) \w+|an expired \w+)$/.test(what));

  test.each(some)('on an https proxy with %s: %s', async (_, trusted, ca, sent) => {
    const [proxy, server] = [await serve(sent), await serve([selfSigned])];
    const cluster = { server: server.url, 'proxy-url': proxy.url.replace('//', '//ann:pass@') };
    await compare(trusted, proxy, [...ca, selfSigned], cluster);
  });

  test.each(some)('on a server behind an https proxy with %s: %s', async (_, trusted, ca, sent) => {
    const [proxy, server] = [await serve([selfSigned]), await serve(sent)];
    await compare(trusted, server, [...ca, selfSigned], { server: server.url, 'proxy-url': proxy.url });
    expect(proxy.heard).toContain(new URL(server.url).host);
  });
});

describe('a CA file', () => {
  /** Stands before the real API server, with a certificate that can be changed. A change ends all connections. */
  async function startFront(first) {
    const sockets = new Set();
    const server = tls.createServer({ ...chain(first), ALPNProtocols: ['h2', 'http/1.1'] }, (socket) => {
      sockets.add(socket);
      const { hostname: host, port } = new URL(plane.url);
      const upstream = tls.connect({ host, port, ca: plane.ca, ALPNProtocols: [socket.alpnProtocol] });
      pipeline(socket, upstream, socket, () => {});
    });
    const serveWith = (next) => {
      server.setSecureContext(chain(next));
      for (const socket of sockets) socket.destroy();
    };
    return { port: await listen(server), serveWith };
  }

  const fromKubeconfig = (files, port) => {
    const cluster = { server: `https://127.0.0.1:${port}`, 'certificate-authority': 'ca.crt' };
    return { kubeconfig: files.write('config', kubeconfigOf(cluster, { tokenFile: 'token' })) };
  };
  const fromPod = (files, port) => {
    vi.stubEnv('KUBERNETES_SERVICE_HOST', '127.0.0.1');
    vi.stubEnv('KUBERNETES_SERVICE_PORT', String(port));
    return { serviceAccountDir: files.directory };
  };

  test.each([
    ['a kubeconfig', fromKubeconfig],
    ['a service account', fromPod],
  ])('of %s is read again, and the last good one is kept', async (_, optionsFor) => {
    const { token, username } = await account();
    await plane.addUser(username, {
      rules: [{ apiGroups: [''], resources: ['configmaps'], verbs: ['list', 'watch'] }],
    });
    const files = scratch();
    files.write('token', token);
    files.write('ca.crt', middle.cert);
    const front = await startFront(leaf);
    const logger = { ...silentLogger, warn: vi.fn() };
    const kube = await open({ ...optionsFor(files, front.port), logger });
    const outcome = () => whoami(kube).then((info) => info.username, String);
    const factory = new InformerFactory(kube, { namespaces: [namespace] });
    onTestFinished(() => factory.stop());
    const maps = factory.informer(ConfigMap);
    await factory.start();

    const next = await serving(sibling);
    front.serveWith(next);
    await expect.poll(outcome).toContain(`${ConfigError.name}: cannot trust`);
    files.write('ca.crt', sibling.cert);
    await expect.poll(outcome).toBe(username);
    await maps.waitFor(await admin.create(ConfigMap, { metadata: { namespace, name: uniqueName() } }), Boolean);
    await factory.stop();

    for (const content of [middle.cert + sibling.cert.slice(0, 200), '', undefined]) {
      if (content === undefined) rmSync(files.path('ca.crt'));
      else files.write('ca.crt', content);
      front.serveWith(next);
      await expect.poll(outcome).toBe(username);
    }
    const warnings = logger.warn.mock.calls.filter(([, message]) => message.includes('certificate authority'));
    expect(warnings).toHaveLength(1);
    front.serveWith(leaf);
    await expect.poll(outcome).toContain('cannot trust');
  });
});
