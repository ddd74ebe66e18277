import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { readFileSync, writeFileSync } from 'node:fs';
import https from 'node:https';
import net from 'node:net';
import { join } from 'node:path';
import { PassThrough, Readable } from 'node:stream';
import { buffer, text } from 'node:stream/consumers';
import { pipeline } from 'node:stream/promises';
import {
  ApiError,
  ConnectionError,
  ForbiddenError,
  LimitError,
  Node,
  NotFoundError,
  ServiceAccount,
  StoppedError,
  UnauthorizedError,
  UsageError,
} from 'kinform';
import { describe, expect, onTestFinished, test } from 'vitest';
import { parse } from 'yaml';
import { spawnTs } from '../support/process.ts';
import { aborted, plateau, rejection, streamsPlane } from './plane.ts';

const { plane, kube, runningPod, kubectl, userWith, tunnelled } = await streamsPlane();

const MIB = 1024 * 1024;
const ARGUMENTS = ['echo', 'a b', '', '$HOME; `id`', 'x&command=rm', 'a,b', '%41+#?', '\'"\n', 'é😀'];

async function cat({ stdin, stdout, stderr }) {
  await pipeline(stdin, stdout);
  stderr.write('done');
  return 3;
}

function echo({ command, stdout }) {
  stdout.write(JSON.stringify(command));
}

/** Offers up to 1 GiB, and counts what was taken. */
function flood() {
  const source = Readable.from(
    (function* () {
      for (; source.mebibytes < 1024; source.mebibytes++) yield Buffer.alloc(MIB);
    })(),
    { objectMode: false },
  );
  return Object.assign(source, { mebibytes: 0 });
}

describe('exec', () => {
  test('each argument arrives as it was given, from kinform and from kubectl', async () => {
    const pod = await runningPod({ exec: echo });
    const expected = { stdout: JSON.stringify(ARGUMENTS), stderr: '' };
    expect(await kube.execOutput(pod, ARGUMENTS)).toEqual({ ...expected, exitCode: 0 });
    expect(await kubectl('exec', pod.name, '--', ...ARGUMENTS).exited).toMatchObject({ ...expected, code: 0 });
    const long = ['sh', '-c', 'x'.repeat(100_000)];
    expect(JSON.parse((await kube.execOutput(pod, long)).stdout)).toEqual(long);
  });

  test('a guard that throws keeps the command from running', async () => {
    const ran = [];
    const pod = await runningPod({ exec: ({ command }) => void ran.push(command[0]) });
    const guard = () => {
      throw new Error('the term has ended');
    };
    await expect(kube.execOutput(pod, ['late'], { guard })).rejects.toThrow('the term has ended');
    await expect(kube.exec(pod, ['late'], { guard })).rejects.toThrow('the term has ended');
    await kube.execOutput(pod, ['timely'], { guard() {} });
    expect(ran).toEqual(['timely']);
  });

  test('a blocked event loop does not count as a server that never answered', async () => {
    const pod = await runningPod({ exec: echo });
    const client = await plane.connect({ healthTimeoutMs: 3000 });
    onTestFinished(() => client.close());
    const block = () => Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 3100);
    const output = await client.execOutput(pod, ['late'], { guard: () => void setImmediate(block) });
    expect(output.stdout).toBe('["late"]');
  });

  test('stdin ends, and both outputs and the exit code come back, for kinform and for kubectl', async () => {
    const pod = await runningPod({ exec: cat });
    // Far more than the buffers hold, so input and output must flow together.
    const input = 'é😀\n'.repeat(MIB);
    const output = await kube.execOutput(pod, ['cat'], { input });
    expect({ ...output, stdout: output.stdout === input }).toEqual({ stdout: true, stderr: 'done', exitCode: 3 });
    expect(await kube.execOutput(pod, ['cat'], { input: '' })).toEqual({ stdout: '', stderr: 'done', exitCode: 3 });
    const run = kubectl('exec', '-i', pod.name, '--', 'cat');
    run.child.stdin.end('hello');
    expect(await run.exited).toMatchObject({ code: 3, stdout: 'hello', stderr: expect.stringMatching(/^done/) });
  });

  test('bytes pass unchanged through an HTTP CONNECT proxy', async () => {
    const { client, proxy } = await tunnelled();
    const child = await client.exec(await runningPod({ exec: cat }), ['cat'], { stdin: true });
    const bytes = randomBytes(MIB);
    child.stdin.end(bytes);
    expect((await buffer(child.stdout)).equals(bytes)).toBe(true);
    expect(await child.exited).toBe(3);
    expect(proxy.targets).toContain(new URL(plane.url).host);
  });

  test('a terminal has a first size, is resized, and merges the outputs', async () => {
    const pod = await runningPod({
      async exec({ tty, onResize, stdin, stderr }) {
        onResize(({ columns, rows }) => stderr.write(`${tty} ${columns}x${rows};`));
        await text(stdin);
      },
    });
    const child = await kube.exec(pod, ['sh'], { stdin: true, tty: { columns: 80, rows: 24 } });
    child.resize({ columns: 132, rows: 50 });
    expect(() => child.resize({ columns: 0, rows: 1 })).toThrow(UsageError);
    child.stdin.end();
    expect(await Promise.all([text(child.stdout), text(child.stderr)])).toEqual(['true 80x24;true 132x50;', '']);
  });

  test('a connection that is lost before the status is an error, and the command runs once', async () => {
    let runs = 0;
    const pod = await runningPod({
      async exec({ stdout, signal }) {
        runs++;
        stdout.write('partial');
        await aborted(signal);
      },
    });
    const { client, proxy } = await tunnelled();
    const child = await client.exec(pod, ['migrate']);
    await expect.poll(() => child.stdout.readableLength).toBe(7);
    proxy.cut();
    expect(await rejection(child.exited)).toBeInstanceOf(ConnectionError);
    let seen = '';
    const read = async () => {
      for await (const chunk of child.stdout) seen += chunk;
    };
    await expect(read()).rejects.toThrow(/before the exit code came/);
    expect({ seen, runs }).toEqual({ seen: 'partial', runs: 1 });
  });

  test('output that is not read holds the command up, and flows again when it is', async () => {
    const source = flood();
    const pod = await runningPod({ exec: ({ stdout }) => pipeline(source, stdout) });
    const child = await kube.exec(pod, ['yes']);
    const held = await plateau(() => source.mebibytes);
    expect(child.stdout.readableLength).toBeLessThan(MIB);
    child.stdout.resume();
    await expect.poll(() => source.mebibytes).toBeGreaterThan(held);
    child.close();
    await expect(child.exited).rejects.toThrow(StoppedError);
  });

  test('input that is not read holds the writer up', async () => {
    const pod = await runningPod({ exec: ({ signal }) => aborted(signal) });
    const child = await kube.exec(pod, ['sleep'], { stdin: true });
    const source = flood();
    source.pipe(child.stdin);
    expect(await plateau(() => source.mebibytes)).toBeLessThan(256);
    child.close();
  });

  test('a command may exit without reading its input', async () => {
    const pod = await runningPod({ exec: () => 2 });
    const input = new PassThrough();
    input.write('never ended');
    expect(await kube.execOutput(pod, ['false'], { input })).toMatchObject({ exitCode: 2 });
    expect(input.destroyed).toBe(true);
  });

  test('input that fails is not ended as if it were whole', async () => {
    let outcome = '';
    const pod = await runningPod({
      async exec({ stdin }) {
        outcome = await text(stdin).then(
          () => 'ended',
          () => 'broken',
        );
      },
    });
    async function* input() {
      yield 'half';
      throw new Error('the disk failed');
    }
    await expect(kube.execOutput(pod, ['tee'], { input: input() })).rejects.toThrow('the disk failed');
    await expect.poll(() => outcome).toBe('broken');
  });

  test('input that fails at once rejects the call, and starts no command', async () => {
    let runs = 0;
    const pod = await runningPod({ exec: () => ++runs });
    const input = new PassThrough().destroy(new Error('no such file'));
    await expect(kube.execOutput(pod, ['tee'], { input })).rejects.toThrow('no such file');
    expect(await kube.execOutput(pod, ['tee'])).toMatchObject({ exitCode: 1 });
  });

  test('output past the limit, and an abort, end the connection', async () => {
    const signals = [];
    const pod = await runningPod({
      exec({ stdout, stderr, signal }) {
        signals.push(signal);
        for (const stream of [stdout, stderr]) stream.write('123456');
        return aborted(signal);
      },
    });
    await expect(kube.execOutput(pod, ['yes'], { maxOutputBytes: 11 })).rejects.toThrow(LimitError);
    const controller = new AbortController();
    const running = kube.execOutput(pod, ['yes'], { signal: controller.signal });
    await expect.poll(() => signals.length).toBe(2);
    controller.abort(new Error('enough'));
    await expect(running).rejects.toThrow('enough');
    await Promise.all(signals.map(aborted));
    await expect(kube.exec(pod, ['yes'], { signal: controller.signal })).rejects.toThrow('enough');
    expect(signals).toHaveLength(2);
  });

  test("failures are typed, and keep the server's message", async () => {
    const pod = await runningPod({
      exec() {
        throw new Error('executable file not found');
      },
    });
    const error = await rejection(kube.execOutput(pod, ['nope']));
    expect(error).toBeInstanceOf(ApiError);
    expect(error.message).toMatch(/pods\/exec .*executable file not found/);
    await expect(kube.exec('default/absent', ['ls'])).rejects.toThrow(NotFoundError);
    await expect(kube.exec(pod, ['ls'], { container: 'other' })).rejects.toThrow(/container other is not valid/);
    await plane.finishPod(pod);
    await expect(kube.exec(pod, ['ls'])).rejects.toThrow(/is not running/);
  });

  test.each([
    ['a string for a command', () => kube.exec('default/x', 'ls -l')],
    ['an empty command', () => kube.execOutput('default/x', [])],
    ['a number for an argument', () => kube.exec('default/x', ['sleep', 1])],
    ['a NUL', () => kube.exec('default/x', ['a\0b'])],
    ['half an emoji', () => kube.exec('default/x', ['\ud83d'])],
    ['a stream for stdin', () => kube.exec('default/x', ['cat'], { stdin: new PassThrough() })],
    ['a number for input', () => kube.execOutput('default/x', ['cat'], { input: 1 })],
    ['an unknown option', () => kube.attach('default/x', { containers: 'a' })],
    ['no namespace', () => kube.attach('x')],
    ['a port out of range', () => kube.portForward('default/x', 65_536)],
    ['an empty host', () => kube.portForward('default/x', 80, { host: '' })],
    ['a negative tail', () => kube.followLogs('default/x', { tailLines: -1 })],
  ])('%s is refused', async (_, call) => {
    await expect(call()).rejects.toThrow(UsageError);
  });
});

test('attach works for kinform and for kubectl', async () => {
  const pod = await runningPod({
    attach: async ({ stdin, stdout }) => stdout.write((await text(stdin)).toUpperCase()),
  });
  const child = await kube.attach(pod, { stdin: true });
  child.stdin.end('ours');
  expect(await Promise.all([text(child.stdout), child.exited])).toEqual(['OURS', 0]);
  const run = kubectl('attach', '-i', '-q', pod.name);
  run.child.stdin.end('theirs');
  expect(await run.exited).toMatchObject({ code: 0, stdout: 'THEIRS' });
});

describe('portForward', () => {
  const dial = ({ port, host }) => net.connect({ port, host, allowHalfOpen: true });

  async function forwardTo(serve, { client = kube, ...options } = {}) {
    const server = net.createServer((socket) => serve(socket.on('error', () => {})));
    await once(server.listen(0, '127.0.0.1'), 'listening');
    const { port } = server.address();
    const pod = await runningPod({ portForward: (target) => net.connect(target.port, '127.0.0.1') });
    const forward = await client.portForward(pod, port, options);
    onTestFinished(() => forward.close().then(() => void server.close()));
    return { forward, server };
  }

  test('it listens on loopback, and carries connections side by side through a proxy', async () => {
    const { client, proxy } = await tunnelled();
    let connections = 0;
    const serve = (socket) => {
      connections++;
      let left = MIB;
      socket.on('data', (chunk) => {
        left -= chunk.length;
        socket[left > 0 ? 'write' : 'end'](chunk);
      });
    };
    const { forward } = await forwardTo(serve, { client });
    expect(forward.host).toBe('127.0.0.1');
    const roundTrip = async () => {
      const [socket, bytes] = [dial(forward), randomBytes(MIB)];
      socket.write(bytes);
      return (await buffer(socket)).equals(bytes);
    };
    expect(await Promise.all([roundTrip(), roundTrip(), roundTrip()])).toEqual([true, true, true]);
    expect(connections).toBe(3);
    // A slow connection gets a second dial beside it, so there may be more.
    expect(proxy.targets.length).toBeGreaterThanOrEqual(4);
    await forward.close();
    await expect(once(dial(forward), 'connect')).rejects.toThrow('ECONNREFUSED');
  });

  test('a program that half-closes gets its answer, and the pod then sees the end', async () => {
    let ended = false;
    const { forward } = await forwardTo((socket) => {
      socket.on('data', (data) => socket.write(`re: ${data}`));
      socket.on('close', () => {
        ended = true;
      });
    });
    const socket = dial(forward);
    socket.write('1');
    await once(socket, 'readable');
    socket.read();
    expect(await text(socket.end('2'))).toBe('re: 2');
    await expect.poll(() => ended).toBe(true);
  });

  test('a slow reader on either side holds the other up', async () => {
    const [down, up] = [flood(), flood()];
    const { forward } = await forwardTo((socket) => down.pipe(socket));
    up.pipe(dial(forward).on('error', () => {}));
    for (const source of [down, up]) expect(await plateau(() => source.mebibytes)).toBeLessThan(256);
  });

  test('a lost tunnel and a closed port reset the connection, and the port stays open', async () => {
    const errors = [];
    const { client, proxy } = await tunnelled();
    const onError = (error) => errors.push(error);
    const { forward, server } = await forwardTo((socket) => socket.write('hello'), { client, onError });
    const socket = dial(forward);
    await once(socket, 'data');
    proxy.cut();
    await expect(once(socket, 'end')).rejects.toThrow('ECONNRESET');
    server.close();
    await expect(text(dial(forward))).rejects.toThrow('ECONNRESET');
    expect(errors).toEqual([expect.any(ConnectionError), expect.any(ApiError)]);
    expect(errors[1].message).toMatch(/error forwarding port .*ECONNREFUSED/);
  });

  test('a missing pod is refused before the port opens', async () => {
    await expect(kube.portForward('default/absent', 80)).rejects.toThrow(NotFoundError);
  });
});

test('a Role needs only the subresource, and a refusal names the verbs', async () => {
  const pod = await runningPod({ exec: () => 7, attach() {}, portForward: () => new PassThrough().end('hi') });
  const forwarded = async (client) => text(net.connect((await client.portForward(pod, 80)).port, '127.0.0.1'));
  const uses = {
    'pods/exec': async (client) => (await client.execOutput(pod, ['id'])).exitCode === 7,
    'pods/attach': async (client) => (await (await client.attach(pod)).exited) === 0,
    'pods/portforward': async (client) => (await forwarded(client)) === 'hi',
  };
  const stranger = await (await userWith('pods', ['get'])).connect();
  for (const [resource, use] of Object.entries(uses)) {
    expect(await use(await (await userWith(resource, ['get', 'create'])).connect())).toBe(true);
    const error = await rejection(use(stranger));
    expect(error).toBeInstanceOf(ForbiddenError);
    expect(error.message).toContain(`${resource} needs the verb "get", and from Kubernetes 1.35 also "create"`);
  }
  const impersonator = await plane.connect({ impersonate: { username: 'nobody' } });
  await expect(impersonator.exec(pod, ['id'])).rejects.toThrow(/User "nobody" cannot get/);
});

test('after a 401 the request goes again with a newer token, and the command runs once', async () => {
  let runs = 0;
  const pod = await runningPod({ exec: () => ++runs });
  const account = await kube.create(ServiceAccount, { metadata: { namespace: 'default', name: 'runner' } });
  const { status } = await kube.subresource(ServiceAccount, account, 'token', { body: { spec: {} } });
  const rules = [{ apiGroups: [''], resources: ['pods/exec'], verbs: ['get', 'create'] }];
  await plane.addUser('system:serviceaccount:default:runner', { rules });
  const tokenFile = join(plane.dir, 'runner-token');
  writeFileSync(tokenFile, 'expired');
  const { client } = await tunnelled({ tokenFile });
  await expect(client.exec(pod, ['id'])).rejects.toThrow(UnauthorizedError);
  writeFileSync(tokenFile, status.token);
  expect(await client.execOutput(pod, ['id'])).toMatchObject({ exitCode: 1 });
  expect(runs).toBe(1);
});

test('after the client is closed, no stream keeps the process alive', async () => {
  const wait = ({ command, signal }) => command[0] === 'true' || aborted(signal);
  const logs = ({ write, signal }) => aborted(signal, write('ready\n'));
  const pod = await runningPod({ exec: wait, attach: wait, logs, portForward: () => new PassThrough() });
  const host = spawnTs(new URL('host.ts', import.meta.url), [pod.name], { kubeconfig: plane.kubeconfig });
  expect(await host.exited).toMatchObject({ code: 0, stdout: '0 StoppedError\n', stderr: '' });
});

test('the stand-in answers only the API server, and only on loopback', async () => {
  const pod = await runningPod({ logs: ({ write }) => write('private\n') });
  const { addresses, daemonEndpoints } = (await kube.get(Node, 'node-1')).status;
  expect(addresses).toEqual([{ type: 'InternalIP', address: '127.0.0.1' }]);
  const { user } = parse(readFileSync(plane.kubeconfig, 'utf8')).users[0];
  const admin = { cert: atob(user['client-certificate-data']), key: atob(user['client-key-data']) };
  const url = `https://127.0.0.1:${daemonEndpoints.kubeletEndpoint.Port}/containerLogs/default/${pod.name}/app`;
  for (const identity of [{}, admin]) {
    const [response] = await once(https.get(url, { ca: plane.ca, agent: false, ...identity }), 'response');
    expect(response.resume().statusCode).toBe(401);
  }
  expect(await kube.logs(pod)).toBe('private\n');
});
