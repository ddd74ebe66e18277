import { spawnSync } from 'node:child_process';
import { Pod } from 'kinform';
import { expect, test } from 'vitest';
import { commands, isPatch, LABEL } from './support.ts';

test('claim prints a name or exits 3, and release obeys the holder alone', async () => {
  const { run, held } = await commands(1);
  expect(await run('claim po -l pool=warm --label claimed-by=a').exited).toMatchObject({ code: 0, stdout: 'pod-0\n' });
  const [none, stranger] = await Promise.all([
    run('claim pods -l pool=warm --label claimed-by=b --wait 50ms').exited,
    run('release pod/pod-0 --label claimed-by=b').exited,
  ]);
  expect(none).toMatchObject({ code: 3, stdout: '', stderr: expect.stringContaining('nothing is free among 1 pods') });
  expect(stranger).toMatchObject({ code: 1, stdout: '', stderr: expect.stringContaining('is held by "a"') });
  expect(await run('release pod pod-0 --label claimed-by=a').exited).toMatchObject({
    code: 0,
    stdout: 'pod/pod-0 released\n',
  });
  expect(await held()).toEqual({});
});

test('claim --wait finishes once a pod is Ready', async () => {
  const { run, pods, makeReady, proxy } = await commands(2);
  const claim = run('claim pods --label claimed-by=a --for condition=Ready --wait 1m -o name');
  await expect.poll(() => proxy.requests.some(({ query }) => query.labelSelector === '!claimed-by')).toBe(true);
  await makeReady(pods[1]);
  expect(await claim.exited).toMatchObject({ code: 0, stdout: 'pod/pod-1\n' });
});

test('claim --key prints the same object each time, and says who owns it', async () => {
  const { run, held } = await commands(5);
  const racers = await Promise.all([1, 2, 3].map(() => run('claim pods --label claimed-by=a --key job/1').exited));
  const name = racers[0].stdout.trim();
  expect(racers).toMatchObject(Array(3).fill({ code: 0, stdout: `${name}\n`, stderr: '' }));
  const other = await run('claim pods --label claimed-by=b --key job/1 --ttl 1m').exited;
  expect(other).toMatchObject({
    code: 0,
    stdout: `${name}\n`,
    stderr: expect.stringMatching(/by "a", who remains.*--ttl has no effect/s),
  });
  expect(await held()).toEqual({ [name]: 'a' });
});

test('claim says whose expired claim it took over', async () => {
  const { run } = await commands(1);
  await run('claim pods --label claimed-by=crashed --ttl 1s').exited;
  const { code, stdout, stderr } = await run('claim pods --label claimed-by=b --wait 1m -o json').exited;
  expect([code, stderr]).toEqual([0, expect.stringContaining('pod/pod-0 was taken over from "crashed"')]);
  expect(JSON.parse(stdout)).toMatchObject({ kind: 'Pod', metadata: { name: 'pod-0' }, takenFrom: 'crashed' });
});

test('claim tells a dead server from an empty pool', async () => {
  const { run, proxy } = await commands(0);
  const empty = await run('claim pods --label claimed-by=a').exited;
  proxy.inject({ hang: true });
  const dead = await run('claim pods --label claimed-by=a --timeout 300ms').exited;
  expect([empty.stderr, dead.stderr]).toEqual([
    expect.stringContaining('nothing is free among 0 pods'),
    expect.stringContaining('without an answer from the API server'),
  ]);
});

const HOLD = 'claim pods --label claimed-by=a --ttl 20s';
/** It prints the id of a child of its own, which ignores SIGTERM. */
const STUBBORN = ['--', 'sh', '-c', '(trap "" TERM; exec sleep 600) & echo $!; wait'];

/** A process whose parent has died may never be reaped, so a zombie counts as ended. */
const isRunning = (pid) =>
  /^[^Z]/.test(spawnSync('ps', ['-o', 'stat=', '-p', pid], { encoding: 'utf8' }).stdout.trim());

test('a command gets the object, its input and its arguments as they are, and the claim is renewed until it ends', async () => {
  const { run, held, admin, pods, namespace } = await commands(1);
  const script = 'echo "$KINFORM_CLAIM_NAMESPACE/$KINFORM_CLAIM_NAME $1 $2"; read code; exit $code';
  const command = run('claim pods --label claimed-by=a --ttl 8s', '--', 'sh', '-c', script, 'sh', '$(id)', '--help');
  const stored = async () => (await admin.get(Pod, pods[0])).metadata.annotations?.[`claim.kinform.dev/${LABEL}`];
  await expect.poll(stored).toContain('"renewals"');
  command.child.stdin.end('7\n');
  expect(await command.exited).toMatchObject({ code: 7, stdout: `${namespace}/pod-0 $(id) --help\n`, stderr: '' });
  expect(await held()).toEqual({});
});

test('a command that cannot start, or that a signal ends, leaves the object free', async () => {
  const { run, held } = await commands(2);
  const missing = run(HOLD, '--', './no-such-command');
  const ended = run(HOLD, '--', 'sh', '-c', 'echo started; exec sleep 600');
  await ended.waitFor('started');
  expect(await ended.kill('SIGTERM')).toMatchObject({ code: 143 });
  expect(await missing.exited).toMatchObject({ code: 127, stderr: expect.stringContaining('no such command') });
  expect(await held()).toEqual({});
});

test('a command and its children are stopped when the claim is taken away', async () => {
  const { run, held, label } = await commands(1);
  const command = run(HOLD, ...STUBBORN);
  const [pid] = await command.waitFor(/^\d+/);
  expect(isRunning(pid)).toBe(true);
  await label('pod-0', { [LABEL]: 'thief' });
  const stderr = expect.stringContaining('someone else released or took the object; the command was stopped');
  expect(await command.exited).toMatchObject({ code: 1, stderr });
  expect([isRunning(pid), await held()]).toEqual([false, { 'pod-0': 'thief' }]);
});

test('they are stopped when the claim cannot be renewed, and the next holder hears of it', async () => {
  const { run, proxy, open, admin } = await commands(1);
  const rival = await open({}, admin);
  const command = run('claim pods --label claimed-by=a --ttl 6s', ...STUBBORN);
  await command.waitFor(/^\d+/);
  proxy.inject({ match: isPatch, hang: true });
  expect(await command.exited).toMatchObject({ code: 1, stderr: expect.stringContaining('could not be renewed') });
  expect((await rival.claim('rival')).takenFrom).toBe('a');
});

test('they are stopped when kinform itself is killed', async () => {
  const { run, writes } = await commands(1);
  const command = run('claim pods --label claimed-by=a --ttl 8s', ...STUBBORN);
  const [pid] = await command.waitFor(/^\d+/);
  // The command can print before kinform has passed its id to the watchdog. A renewal comes after that.
  await expect.poll(writes).toBeGreaterThan(1);
  command.child.kill('SIGKILL');
  await expect.poll(() => isRunning(pid)).toBe(false);
});

test('a command that is given wrongly claims nothing', async () => {
  const { run, proxy } = await commands(1);
  const outcomes = await Promise.all(
    [
      run(HOLD, 'pod-0'),
      run(HOLD, '--'),
      run(`${HOLD} -o name`, '--', 'true'),
      run('claim pods --label a=b --ttl 10ms', '--', 'true'),
    ].map(({ exited }) => exited),
  );
  const refusals = ['after --', 'is empty', '-o cannot go with a command', '--ttl must be from 1s'];
  expect(outcomes).toMatchObject(refusals.map((text) => ({ code: 2, stderr: expect.stringContaining(text) })));
  expect(proxy.requests.filter(isPatch)).toEqual([]);
});

test('a command whose path leads through a file exits with 126, as in a shell', async () => {
  const { run, held } = await commands(1);
  const outcome = await run(HOLD, '--', `${process.execPath}/x`).exited;
  expect([outcome, await held()]).toMatchObject([{ code: 126, stderr: expect.stringContaining('cannot run') }, {}]);
});
