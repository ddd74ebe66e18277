import { createHash } from 'node:crypto';
import dns from 'node:dns';
import { once } from 'node:events';
import {
  mkdirSync,
  mkdtempSync,
  readdirSync,
  readFileSync,
  rmSync,
  symlinkSync,
  utimesSync,
  writeFileSync,
} from 'node:fs';
import { createServer, type Server, type ServerResponse } from 'node:http';
import { type AddressInfo, connect } from 'node:net';
import { tmpdir } from 'node:os';
import { dirname, join, relative } from 'node:path';
import { pipeline } from 'node:stream';
import { type BinaryOptions, findBinaries } from 'kinform/testing';
import { create as tar } from 'tar';
import { afterEach, beforeEach, expect, onTestFinished, test, vi } from 'vitest';
import { stringify } from 'yaml';

const PLATFORM = `${process.platform}-${process.arch === 'x64' ? 'amd64' : process.arch}`;
const MANAGER = `/release/v1.34.10/bin/${PLATFORM.replace('-', '/')}/kube-controller-manager`;

let root: string;
let server: Server;
let files: Record<string, string | Buffer | ((response: ServerResponse) => void)>;
let requests: string[];
let progress: string[];

const find = (options: BinaryOptions = {}) => findBinaries({ onProgress: (line) => progress.push(line), ...options });
const digest = (algorithm, content) => createHash(algorithm).update(content).digest('hex');
const cached = () => readdirSync(join(root, 'cache'));
const saying = (text) => `#!/bin/sh\necho '${text}'\n`;

function script(path: string, text: string) {
  mkdirSync(dirname(join(root, path)), { recursive: true });
  writeFileSync(join(root, path), text, { mode: 0o755 });
}

function programs(dir: string, version: string) {
  script(`${dir}/etcd`, saying('etcd Version: 3.6.4'));
  script(`${dir}/kube-apiserver`, saying(`Kubernetes v${version}`));
  return join(root, dir);
}

/** Serves releases laid out as those of controller-tools are, with something extra that must not be unpacked. */
function publish(versions: string[], edit = (_dir: string) => {}) {
  const releases = versions.map((version) => {
    const name = `envtest-v${version}-${PLATFORM}.tar.gz`;
    const dir = programs(`${version}/controller-tools/envtest`, version);
    script(`${version}/controller-tools/envtest/extra`, '');
    edit(dir);
    tar({ sync: true, gzip: true, cwd: join(root, version), file: join(root, name) }, ['controller-tools']);
    files[`/${name}`] = readFileSync(join(root, name));
    const selfLink = new URL(name, process.env.KINFORM_ENVTEST_INDEX).href;
    return [`v${version}`, { [name]: { hash: digest('sha512', files[`/${name}`]), selfLink } }];
  });
  files['/index.yaml'] = stringify({ releases: Object.fromEntries(releases) });
  return `/envtest-v${versions[0]}-${PLATFORM}.tar.gz`;
}

beforeEach(async () => {
  root = mkdtempSync(join(tmpdir(), 'kinform-test-'));
  [files, requests, progress] = [{}, [], []];
  server = createServer(({ url = '' }, response) => {
    requests.push(url);
    const file = files[url];
    if (typeof file === 'function') return file(response);
    response.statusCode = file ? 200 : 404;
    response.end(file);
  }).listen(0, '127.0.0.1');
  await once(server, 'listening');
  const origin = `http://127.0.0.1:${(server.address() as AddressInfo).port}`;
  for (const name of ['KUBEBUILDER_ASSETS', 'KINFORM_KUBERNETES_VERSION', 'MAMBA_EXE', 'CONDA_EXE'])
    vi.stubEnv(name, '');
  vi.stubEnv('PATH', join(root, 'path'));
  vi.stubEnv('KINFORM_CACHE_DIR', join(root, 'cache'));
  vi.stubEnv('KINFORM_ENVTEST_INDEX', `${origin}/index.yaml`);
  vi.stubEnv('KINFORM_KUBERNETES_RELEASES', `${origin}/release/`);
});

afterEach(() => {
  vi.unstubAllEnvs();
  server.close().closeAllConnections();
  rmSync(root, { recursive: true });
});

test('takes KUBEBUILDER_ASSETS before PATH, and says when it is wrong', async () => {
  programs('path', '1.31.0');
  expect(await find()).toMatchObject({ version: '1.31.0', etcdVersion: '3.6.4' });
  const assets = programs('my assets', '1.32.0');
  vi.stubEnv('KUBEBUILDER_ASSETS', relative('.', assets));
  expect(await find()).toMatchObject({ version: '1.32.0', etcd: join(assets, 'etcd') });
  vi.stubEnv('KUBEBUILDER_ASSETS', root);
  await expect(find()).rejects.toThrow(/KUBEBUILDER_ASSETS is .* lacks etcd or kube-apiserver/);
  expect([...requests, ...progress]).toEqual([]);
});

test('passes over an installed version that is not the one asked for', async () => {
  programs('path', '1.29.40');
  publish(['1.29.4', '1.29.5']);
  vi.stubEnv('KINFORM_KUBERNETES_VERSION', 'v1.29.4');
  expect((await find()).version).toBe('1.29.4');
  expect((await find({ version: '1.29' })).version).toBe('1.29.40');
});

test('installs from conda-forge where it can, once', async () => {
  const built = programs('built/bin', '1.34.3');
  script('path/conda', `#!/bin/sh\necho "$@" >> '${root}/calls'\n/bin/cp -R '${dirname(built)}' "$8"\n`);
  for (const _ of [1, 2]) expect((await find()).etcd).toBe(join(root, 'cache/conda-1.34/bin/etcd'));
  expect(readFileSync(join(root, 'calls'), 'utf8')).toMatch(
    /^create .*--override-channels --channel conda-forge .* kubernetes-server=1.34 kubernetes-client=1.34 etcd\n$/,
  );
  expect(progress).toContain('installing Kubernetes 1.34 from conda-forge with conda');
  expect(requests).toEqual([]);
});

test('where conda fails, callers at once share one download of the newest patch release', async () => {
  script('path/micromamba', '#!/bin/sh\nexit 1\n');
  const archive = publish(['1.34.10', '1.34.9', '1.34.11-rc.0', '1.35.0']);
  const found = await Promise.all([find(), find(), find()]);
  expect(found.map(({ version }) => version)).toEqual(['1.34.10', '1.34.10', '1.34.10']);
  await find();
  expect(requests).toEqual(['/index.yaml', archive]);
  expect(progress).toContainEqual(expect.stringMatching(/tar\.gz: .* \(100%\)$/));
  expect(cached()).toEqual(['envtest-1.34']);
  expect(readdirSync(join(root, 'cache/envtest-1.34/bin'))).toEqual(['etcd', 'kube-apiserver']);
});

test.each([
  ['is altered', 'tampered', 'does not have its published sha512 checksum'],
  ['is missing', '', 'HTTP 404'],
  ['breaks off', (r) => r.writeHead(200, { 'content-length': 99 }).write('x', () => r.destroy()), 'cannot download'],
  ['is huge', (r) => r.writeHead(200, { 'content-length': 2 ** 31 }).write('x'), 'over the limit of 1 GiB'],
])('caches nothing when the archive %s', async (_, content, message) => {
  files[publish(['1.34.0'])] = content;
  await expect(find()).rejects.toThrow(message);
  expect(cached()).toEqual([]);
});

test('does not unpack a link in place of a program', async () => {
  publish(['1.34.0'], (dir) => {
    rmSync(join(dir, 'etcd'));
    symlinkSync('kube-apiserver', join(dir, 'etcd'));
  });
  await expect(find()).rejects.toThrow('lacks etcd or kube-apiserver');
  expect(cached()).toEqual([]);
});

test('when every source fails, gives the cause for each', async () => {
  script('path/micromamba', '#!/bin/sh\necho nothing provides it >&2\nexit 1\n');
  publish(['1.33.0']);
  await expect(find()).rejects.toThrow(
    /set KUBEBUILDER_ASSETS.*nothing provides it.*no envtest release 1.34 .*lists 1.33.0/s,
  );
});

test('an aborted download leaves nothing, and a dead process does not keep its lock', async () => {
  const archive = publish(['1.34.0']);
  const content = files[archive];
  const abort = new AbortController();
  files[archive] = (response) => response.write('x', () => abort.abort(new Error('enough')));
  await expect(find({ signal: abort.signal })).rejects.toThrow(/^enough$/);
  expect(cached()).toEqual([]);
  files[archive] = content;
  script('cache/envtest-1.34.lock', '');
  utimesSync(join(root, 'cache/envtest-1.34.lock'), 0, 0);
  expect((await find()).version).toBe('1.34.0');
});

test.runIf(process.platform === 'linux')(
  'adds the controller manager that envtest lacks, if its checksum holds',
  async () => {
    programs('path', '1.34.10');
    files[MANAGER] = saying('Kubernetes v1.34.10');
    files[`${MANAGER}.sha256`] = digest('sha256', 'something else');
    expect((await find({ controllerManager: true })).controllerManager).toBeUndefined();
    expect(progress.at(-1)).toContain('does not have its published sha256 checksum');
    files[`${MANAGER}.sha256`] = `${digest('sha256', files[MANAGER])}\n`;
    const { controllerManager } = await find({ controllerManager: true });
    expect(readFileSync(controllerManager as string, 'utf8')).toBe(files[MANAGER]);
  },
);

/** An HTTP proxy that records its targets, and takes each to the release server. */
async function startProxy() {
  const targets: string[] = [];
  const proxy = createServer().on('connect', ({ url }, client) => {
    targets.push(url);
    const upstream = connect((server.address() as AddressInfo).port, '127.0.0.1');
    client.write('HTTP/1.1 200 OK\r\n\r\n');
    pipeline(client, upstream, client, () => {});
  });
  await once(proxy.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => void proxy.close());
  return { url: `http://127.0.0.1:${(proxy.address() as AddressInfo).port}`, targets };
}

const redirect = (location) => (response) => response.writeHead(302, { location }).end();

test('downloads through the proxy of the environment, chosen again after each redirect', async () => {
  const lookup = dns.lookup;
  const resolver = vi.spyOn(dns, 'lookup').mockImplementation((_, ...rest) => lookup('127.0.0.1', ...rest));
  onTestFinished(() => resolver.mockRestore());
  const proxy = await startProxy();
  const { port } = server.address() as AddressInfo;
  vi.stubEnv('HTTP_PROXY', proxy.url);
  vi.stubEnv('NO_PROXY', '.inside.test');
  vi.stubEnv('KINFORM_ENVTEST_INDEX', 'http://releases.test/index.yaml');
  const archive = publish(['1.34.0']);
  files['/stored'] = files[archive];
  files[archive] = redirect(`http://mirror.inside.test:${port}/moved`);
  files['/moved'] = redirect('http://storage.test:8080/stored');
  expect((await find()).version).toBe('1.34.0');
  expect(requests).toEqual(['/index.yaml', archive, '/moved', '/stored']);
  expect(proxy.targets).toEqual(['releases.test:80', 'releases.test:80', 'storage.test:8080']);

  vi.stubEnv('HTTPS_PROXY', proxy.url.replace('//', '//ann:SECRET@'));
  vi.stubEnv('KINFORM_ENVTEST_INDEX', 'https://secure.test/index.yaml');
  const { message } = await find({ version: '1.33' }).catch((error) => error);
  expect(proxy.targets.at(-1)).toBe('secure.test:443');
  expect(message).toContain('no connection to https://secure.test through the proxy');
  expect(message).not.toContain('SECRET');
});

test.each([
  ['itself', () => '/index.yaml', 'redirects more than 10 times'],
  ['a file', () => `file://${root}/index.yaml`, 'is not https:// or http://'],
  ['a URL with a login', () => process.env.KINFORM_ENVTEST_INDEX.replace('//', '//ann:pass@'), 'holds a login'],
])('gives up on a redirect to %s', async (_, location, message) => {
  files['/index.yaml'] = redirect(location());
  await expect(find()).rejects.toThrow(message);
});
