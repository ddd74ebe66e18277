import { readdirSync, readFileSync } from 'node:fs';
import { Job, Pod } from 'kinform';
import { FakeClock, startControlPlane } from 'kinform/testing';
import { afterAll, expect, test } from 'vitest';
import { parseAllDocuments } from 'yaml';
import { freshNamespace } from '../../test/support/plane.ts';
import { spawnTs } from '../../test/support/process.ts';
import { CronJobV1, CronJobV2 } from './api.ts';
import { cronJobOperator } from './operator.ts';

const plane = await startControlPlane({
  controllerManager: { controllers: ['job'] },
  kubelet: true,
  crds: [CronJobV1, CronJobV2],
});
afterAll(() => plane.stop());
const kube = await plane.connect();

// The operator has the Roles from its own manifests, and nothing more. A jump of the clock would cost it a Lease.
const printed = await spawnTs(new URL('main.ts', import.meta.url), ['manifests', 'ops', 'example.invalid/cronjob:1'])
  .exited;
const account = await plane.deploy(parseAllDocuments(printed.stdout).map((document) => document.toJS()));
const clock = new FakeClock((Math.floor(Date.now() / 60_000) + 5) * 60_000 + 1000);
const errors = [];
await plane.run(
  cronJobOperator(await account.connect({ clock }), {
    leaderElection: undefined,
    onError: (error) => errors.push(error),
  }),
);

const jobTemplate = {
  metadata: { labels: { from: 'template' } },
  spec: { backoffLimit: 0, template: { spec: { containers: [{ name: 'main', image: 'example.invalid/report:1' }] } } },
};

/** A CronJob for every minute. The clock is ahead of the server's, so its first run is due at once. */
async function everyMinute(spec) {
  const namespace = await freshNamespace(kube);
  const cronJob = await kube.create(CronJobV2, {
    metadata: { namespace, name: 'report' },
    spec: { schedule: {}, jobTemplate, ...spec },
  });
  const jobs = async () => (await kube.list(Job, { namespace })).items.map(({ metadata }) => metadata.name);
  const status = async () => (await kube.get(CronJobV2, cronJob)).status;
  const due = () => `report-${Math.floor(clock.now() / 60_000)}`;
  /** Changes the spec, and waits until the operator has seen that. */
  const change = async (spec) => {
    const { metadata } = await kube.patch(CronJobV1, cronJob, { spec });
    await expect.poll(async () => (await status())?.observedGeneration).toBe(metadata.generation);
  };
  const started = async () => {
    await expect.poll(async () => (await status())?.active).toContain(due());
    return due();
  };
  const finish = async (job, exitCode) => {
    const pods = async () => (await kube.list(Pod, { namespace, labelSelector: `job-name=${job}` })).items;
    await expect.poll(pods).toHaveLength(1);
    await plane.finishPod((await pods())[0], { exitCode });
    await expect.poll(async () => (await status()).active).not.toContain(job);
  };
  return { namespace, cronJob, jobs, status, change, started, finish };
}

test('both versions show one object, with the defaults of the schema and of the webhook', async () => {
  const metadata = { namespace: await freshNamespace(kube), name: 'nightly' };
  await kube.apply(CronJobV2, {
    metadata,
    spec: { schedule: { minute: '30', hour: '2' }, jobTemplate, suspend: true },
  });
  expect((await kube.get(CronJobV1, metadata)).spec).toMatchObject({
    schedule: '30 2 * * *',
    successfulJobsHistoryLimit: 3,
    jobTemplate: { spec: { template: { spec: { restartPolicy: 'Never' } } } },
  });
  await kube.apply(CronJobV1, { metadata, spec: { schedule: '0 0 1 * mon' } }, { fieldManager: 'other', force: true });
  expect((await kube.get(CronJobV2, metadata)).spec.schedule).toEqual({
    minute: '0',
    hour: '0',
    dayOfMonth: '1',
    month: '*',
    dayOfWeek: 'mon',
  });
});

test('a bad schedule, a long name and a malformed template are refused', async () => {
  const create = (resource, name, spec) =>
    kube.create(resource, { metadata: { namespace: 'default', name }, spec: { jobTemplate, ...spec } });
  await expect(create(CronJobV1, 'a', { schedule: '61 * * * *' })).rejects.toThrow('the schedule is not valid');
  await expect(create(CronJobV2, 'a', { schedule: { hour: '25' } })).rejects.toThrow('the schedule is not valid');
  await expect(create(CronJobV2, 'a'.repeat(53), { schedule: {} })).rejects.toThrow('at most 52 characters');
  await expect(create(CronJobV2, 'a', { schedule: {}, jobTemplate: { spec: {} } })).rejects.toThrow(
    'spec.jobTemplate.spec.template: Required',
  );
});

test('Jobs start on schedule, are pruned to the history limits, and go with their CronJob', async () => {
  const { namespace, cronJob, jobs, change, started, finish } = await everyMinute({ successfulJobsHistoryLimit: 1 });
  const runs = [];
  for (const exitCode of [0, 1, 0, 1]) {
    if (runs.length > 0) await clock.advance(60_000);
    runs.push(await started());
    await finish(runs.at(-1), exitCode);
  }
  await expect.poll(jobs).toEqual(runs.slice(2));
  expect((await kube.get(Job, { namespace, name: runs[2] })).metadata.labels.from).toBe('template');

  // Pruning the latest run does not make it due again.
  await change({ failedJobsHistoryLimit: 0 });
  await expect.poll(jobs).toEqual([runs[2]]);
  await change({ startingDeadlineSeconds: 100 });
  expect(await jobs()).toEqual([runs[2]]);

  await kube.delete(CronJobV2, cronJob);
  await expect.poll(async () => [await jobs(), (await kube.list(Pod, { namespace })).items]).toEqual([[], []]);
  expect(errors).toEqual([]);
});

test('suspension, a deadline and each concurrency policy decide whether a due run starts', async () => {
  const { jobs, change, started } = await everyMinute({ concurrencyPolicy: 'Forbid' });
  const first = await started();
  await clock.advance(70_000);
  await change({ successfulJobsHistoryLimit: 2 });
  await change({ concurrencyPolicy: 'Allow', suspend: true });
  await change({ suspend: false, startingDeadlineSeconds: 5 });
  expect(await jobs()).toEqual([first]);
  await change({ startingDeadlineSeconds: null });
  expect(await jobs()).toEqual([first, await started()]);
  await change({ concurrencyPolicy: 'Replace' });
  await clock.advance(60_000);
  const third = await started();
  expect([await jobs(), errors]).toEqual([[third], []]);
});

test('the example has no YAML, and at most 200 lines', () => {
  const files = readdirSync(import.meta.dirname).filter((file) => !file.endsWith('.test.ts'));
  expect(files.filter((file) => !file.endsWith('.ts'))).toEqual([]);
  const text = files.map((file) => readFileSync(new URL(file, import.meta.url), 'utf8')).join('');
  expect(text.split('\n').length - 1).toBeLessThanOrEqual(200);
});
