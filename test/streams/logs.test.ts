import { ForbiddenError, NotFoundError, Pod } from 'kinform';
import { describe, expect, onTestFinished, test } from 'vitest';
import { aborted, plateau, rejection, streamsPlane } from './plane.ts';

const { plane, kube, runningPod, kubectl, userWith, tunnelled } = await streamsPlane();

const reader = await userWith('pods/log', ['get']);
const ROLES = [
  ['an administrator', undefined],
  ['a Role with only pods/log', reader],
];
const at = (seconds, nanos = 0) =>
  `2030-01-01T00:00:${String(seconds).padStart(2, '0')}.${String(nanos).padStart(9, '0')}Z`;

/** A pod whose log the test writes. `runs` has each run's handle, once its log has been asked for. */
async function loggingPod(begin = () => {}, spec = {}, name = undefined) {
  const runs = [];
  const logs = (log) =>
    new Promise((end, fail) => {
      runs[log.restartCount] = { ...log, end, fail };
      begin(log);
      aborted(log.signal).then(end);
    });
  const pod = await runningPod({ logs }, spec, name);
  await kube.logs(pod);
  return { pod, runs, log: runs[0] };
}

async function following(pod, user, options = {}) {
  const proxy = await plane.proxy({ user });
  onTestFinished(() => proxy.stop());
  const warnings = [];
  const logger = { debug() {}, info() {}, error() {}, warn: (_, message) => warnings.push(message) };
  const client = await proxy.connect({ logger });
  onTestFinished(() => client.close());
  const { faults = [], ...rest } = options;
  for (const fault of faults) proxy.inject(fault);
  const stream = await client.followLogs(pod, rest);
  const lines = [];
  const ended = (async () => {
    for await (const line of stream) lines.push(line);
  })();
  ended.catch(() => {});
  const sees = (...expected) => expect.poll(() => lines).toEqual(expected);
  /** Breaks the connection, and keeps the server away while `meanwhile` runs. */
  const interrupt = async (meanwhile) => {
    const outage = proxy.inject({ respond: { status: 503 } });
    proxy.reset();
    await expect.poll(() => outage.hits).toBeGreaterThan(0);
    await meanwhile();
    outage.remove();
  };
  return { proxy, lines, ended, sees, interrupt, warnings };
}

async function restart(pod) {
  const { status } = await plane.finishPod(pod, { exitCode: 1 });
  const containerStatuses = status.containerStatuses.map((each) => ({ ...each, state: { running: {} } }));
  await kube.patch(Pod, pod, { status: { containerStatuses } }, { subresource: 'status' });
  await kube.logs(pod);
}

test('kubectl and kube.logs read the same log from the stand-in', async () => {
  const { pod, log } = await loggingPod(({ write }) => {
    write('one\n', at(1));
    write('two\nthree\n', at(2, 5));
  });
  const output = async (...flags) => (await kubectl('logs', pod.name, ...flags).exited).stdout;
  expect(await kube.logs(pod, { tailLines: 2 })).toBe('two\nthree\n');
  expect(await output('--tail=1', '--timestamps')).toBe(`${at(2, 5)} three\n`);
  expect(await output('--since-time=2030-01-01T00:00:02Z', '--limit-bytes=6')).toBe('two\nth');
  await expect(kube.logs(pod, { previous: true })).rejects.toThrow(/previous terminated container/);
  const follower = kubectl('logs', '-f', pod.name);
  await follower.waitFor('three');
  log.write('four\n');
  await plane.finishPod(pod);
  expect(await follower.exited).toMatchObject({ code: 0, stdout: 'one\ntwo\nthree\nfour\n' });
});

describe.each(ROLES)('followLogs, for %s', (_, user) => {
  test('breaks inside lines, among equal lines and times, lose and repeat nothing', async () => {
    const written = [
      ['é😀\n', at(1)],
      ['same\n', at(5, 7)],
      ['same\n', at(5, 7)],
      ['\n', at(5, 7)],
      ['earlier than the line before\n', at(4, 999_999_999)],
      ['same\n', at(5, 7)],
      ['in another zone\r\n', '2030-01-01T02:00:06.5+02:00'],
      ['no newline', at(7)],
    ];
    const { pod, log } = await loggingPod(({ write }) => written.map((entry) => write(...entry)), {
      restartPolicy: 'Never',
    });
    const faults = [34, 60, 80, 90, 140, 190].map((cutAfterBytes) => ({ match: '/log', times: 1, cutAfterBytes }));
    const { lines, ended, proxy } = await following(pod, user, { faults });
    await expect.poll(() => lines.length).toBe(7);
    log.end();
    await plane.finishPod(pod);
    await ended;
    expect(lines).toEqual(written.map(([text]) => text));
    expect(proxy.requests.some(({ query }) => query.sinceTime)).toBe(true);
  });

  test("an orderly end from a proxy is not the container's end", async () => {
    const { pod, log } = await loggingPod(({ write }) => write('one\ntwo\n', at(1)));
    const body = `${at(1)} one\n${at(1)} tw`;
    const faults = [{ match: 'follow=true', times: 1, respond: { status: 200, body } }];
    const { sees } = await following(pod, user, { faults });
    await sees('one\n', 'two\n');
    log.write('three\n', at(2));
    await sees('one\n', 'two\n', 'three\n');
  });

  test('a restart during a break gives the rest of the old run, and none of the new', async () => {
    const { pod, log } = await loggingPod(({ write, restartCount }) => write(`run ${restartCount}\n`));
    const { lines, sees, interrupt, ended } = await following(pod, user);
    await sees('run 0\n');
    await interrupt(async () => {
      log.write('last words\n');
      await restart(pod);
    });
    await ended;
    expect(lines).toEqual(['run 0\n', 'last words\n']);
  });

  test("a pod's deletion ends the stream, but is an error during a break", async () => {
    const { pod, log } = await loggingPod(({ write }) => write('one\n'));
    const [whole, broken] = [await following(pod, user), await following(pod, user)];
    await Promise.all([whole.sees('one\n'), broken.sees('one\n')]);
    await broken.interrupt(async () => {
      log.write('bye');
      await kube.delete(Pod, pod, { gracePeriodSeconds: 0 });
    });
    await whole.ended;
    expect(whole.lines).toEqual(['one\n', 'bye']);
    expect(await rejection(broken.ended)).toBeInstanceOf(NotFoundError);
  });

  test('a rotation during a break is reported, and the log goes on', async () => {
    const { pod, log } = await loggingPod(({ write }) => write('one\n', at(1)));
    const { sees, interrupt, warnings } = await following(pod, user);
    await sees('one\n');
    await interrupt(() => {
      log.rotate();
      log.write('two\n', at(2));
    });
    await sees('one\n', 'two\n');
    expect(warnings).toContainEqual(expect.stringContaining('rotated'));
  });
});

test.each([0, 2])('tailLines %i applies only at first, even if the first response has no line', async (tailLines) => {
  const { pod, log } = await loggingPod(({ write }) => write('1\n2\n3\n', at(1)));
  const faults = [{ match: 'follow=true', times: 1, respond: { status: 200, body: '', keepOpen: true } }];
  const [direct, stalled] = [
    await following(pod, reader, { tailLines }),
    await following(pod, reader, { tailLines, faults }),
  ];
  const tail = ['2\n', '3\n'].slice(0, tailLines);
  await direct.sees(...tail);
  await direct.interrupt(() => stalled.interrupt(() => log.write('4\n5\n6\n', at(1))));
  for (const { sees } of [direct, stalled]) await sees(...tail, '4\n', '5\n', '6\n');
});

test.each([0, 1])('tailLines %i holds when the log ends in an unfinished line', async (tailLines) => {
  const { pod, log } = await loggingPod(({ write }) => [write('old\n', at(1)), write('loading', at(2))]);
  const { lines, ended, interrupt } = await following(pod, reader, { tailLines });
  await interrupt(() => [log.write(' done\n', at(3)), log.write('new\n', at(3)), log.end()]);
  await ended;
  expect(lines).toEqual([...['loading done\n'].slice(0, tailLines), 'new\n']);
});

test('a response may begin inside a line that was written in parts', async () => {
  const { pod, log } = await loggingPod(({ write }) => [write('loading', at(1)), write(' done\nready\n', at(9))]);
  const { lines, ended, sees, interrupt } = await following(pod, reader);
  await sees('loading done\n', 'ready\n');
  await interrupt(() => [log.write('more\n', at(10)), log.end()]);
  await ended;
  expect(lines).toEqual(['loading done\n', 'ready\n', 'more\n']);
});

test('a line that was cut, and then read whole, does not come again when the pod goes', async () => {
  const { pod } = await loggingPod(({ write }) => write('one\ntwo\n', at(1)));
  const cut = { match: 'follow=true', times: 1, respond: { status: 200, body: `${at(1)} one\n${at(1)} tw` } };
  const { lines, ended, sees } = await following(pod, undefined, {
    faults: [cut, { match: 'follow=true', respond: { status: 400 } }],
  });
  await sees('one\n', 'two\n');
  await kube.delete(Pod, pod, { gracePeriodSeconds: 0 });
  await expect(ended).rejects.toThrow(NotFoundError);
  expect(lines).toEqual(['one\n', 'two\n']);
});

test("a stopped container's log ends even if the kubelet can follow no log", async () => {
  const { pod } = await loggingPod(({ write }) => write('one\ntwo', at(1)), { restartPolicy: 'Never' });
  await plane.finishPod(pod);
  const body = 'failed to create fsnotify watcher: too many open files';
  const faults = [{ match: 'follow=true', respond: { status: 200, body } }];
  const { lines, ended, warnings } = await following(pod, undefined, { faults });
  await ended;
  expect(lines).toEqual(['one\n', 'two']);
  expect(warnings).toContain('the kubelet cannot follow a log; trying again');
});

test('a Role with only pods/log sees the end of a log that is slow to read', async () => {
  const { pod, log } = await loggingPod(({ write }) => write('one\n'));
  const { lines, ended, sees, proxy } = await following(pod, reader);
  await sees('one\n');
  proxy.inject({ match: '/log', lagMs: 1100 });
  log.end();
  await ended;
  expect(lines).toEqual(['one\n']);
});

test("the end of a stopped container's log is not taken from one response, which may be cut", async () => {
  const { pod } = await loggingPod(({ write }) => write('one\ntwo\n', at(1)), { restartPolicy: 'Never' });
  await plane.finishPod(pod);
  const faults = [{ match: '/log', times: 2, respond: { status: 200, body: `${at(1)} one\n${at(1)} tw` } }];
  const { lines, ended } = await following(pod, undefined, { faults });
  await ended;
  expect(lines).toEqual(['one\n', 'two\n']);
});

test('an orderly end does not excuse a deletion during the outage that follows it', async () => {
  const { pod } = await loggingPod(({ write }) => write('one\ntwo\n', at(1)));
  const first = { match: 'follow=true', times: 1, respond: { status: 200, body: `${at(1)} one\n` } };
  const { ended, proxy } = await following(pod, undefined, {
    faults: [first, { match: '/log', respond: { status: 503 } }],
  });
  await expect.poll(() => proxy.requests.some(({ status }) => status === 503)).toBe(true);
  await kube.delete(Pod, pod, { gracePeriodSeconds: 0 });
  await expect(ended).rejects.toThrow(NotFoundError);
});

test('sinceSeconds and timestamps hold across a break', async () => {
  const { pod, log } = await loggingPod(({ write }) => write('old\n', new Date(0)));
  const { sees, interrupt } = await following(pod, undefined, { sinceSeconds: 600, timestamps: true });
  const now = new Date().toISOString();
  await interrupt(() => log.write('new\n', now));
  await sees(`${now} new\n`);
});

test('a pod of the same name is not taken for the old one', async () => {
  const { pod } = await loggingPod(({ write }) => write('old pod\n'));
  const { lines, sees, interrupt, ended } = await following(pod);
  await sees('old pod\n');
  await interrupt(async () => {
    await kube.delete(Pod, pod, { gracePeriodSeconds: 0 });
    await loggingPod(({ write }) => write('new pod\n'), {}, pod.name);
  });
  await expect(ended).rejects.toThrow(/deleted or replaced/);
  expect(lines).toEqual(['old pod\n']);
});

test('two restarts during a break are an error, since the rest of the run is gone', async () => {
  const { pod } = await loggingPod(({ write, restartCount }) => write(`run ${restartCount}\n`));
  const { lines, sees, interrupt, ended } = await following(pod);
  await sees('run 0\n');
  await interrupt(() => restart(pod).then(() => restart(pod)));
  await expect(ended).rejects.toThrow(/the rest of its log is gone/);
  expect(lines).toEqual(['run 0\n']);
});

test("a kubelet's error in the body is not a line", async () => {
  const { pod, log } = await loggingPod(({ write }) => write('one\n', at(1)));
  const body = `${at(1)} one\nfailed to create fsnotify watcher: too many open files`;
  const faults = [{ match: 'follow=true', times: 3, respond: { status: 200, body } }];
  const { sees, proxy } = await following(pod, reader, { faults });
  await expect.poll(() => proxy.requests.filter(({ query }) => query.follow).length).toBe(4);
  log.write('two\n', at(2));
  await sees('one\n', 'two\n');
});

test('a log that is not read is not buffered, holds up no other request, and resumes through a CONNECT proxy', async () => {
  const line = `${'x'.repeat(9999)}\n`;
  const { pod } = await loggingPod(({ write }) => write(line.repeat(800), at(1)), { restartPolicy: 'Never' });
  const { client, proxy } = await tunnelled();
  const stream = await client.followLogs(pod);
  await expect.poll(() => stream.read()).toBe(line);
  await plane.finishPod(pod);
  await client.get(Pod, pod);
  expect(await plateau(() => stream.readableLength + 1)).toBeLessThan(400);
  proxy.cut();
  expect(await stream.toArray()).toHaveLength(799);
});

test('a passing 403 during a break is waited out, and a lasting one ends the stream', async () => {
  const { pod, log } = await loggingPod(({ write }) => write('one\n'));
  const { proxy, sees, ended } = await following(pod);
  await sees('one\n');
  const passing = proxy.inject({ match: '/log', respond: { status: 403 }, times: 2 });
  proxy.reset();
  await expect.poll(() => passing.hits).toBe(2);
  log.write('two\n');
  await sees('one\n', 'two\n');
  proxy.inject({ match: '/log', respond: { status: 403 } });
  proxy.reset();
  await expect(ended).rejects.toThrow(ForbiddenError);
});

test('refusals reject the call, and an abort ends the stream', async () => {
  const { pod } = await loggingPod(({ write }) => write('one\n'));
  const error = await rejection((await (await userWith('pods', ['get'])).connect()).followLogs(pod));
  expect(error).toBeInstanceOf(ForbiddenError);
  expect(error.message).toMatch(/pods\/log.*add the verb "get"/);
  await expect(kube.followLogs('default/absent')).rejects.toThrow(NotFoundError);
  const controller = new AbortController();
  const { sees, ended } = await following(pod, undefined, { signal: controller.signal });
  await sees('one\n');
  controller.abort(new Error('enough'));
  await expect(ended).rejects.toThrow('enough');
});
