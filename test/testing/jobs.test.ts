import { CronJob, Job, type Kube, NotFoundError, Pod } from 'kinform';
import type { ControlPlaneHandle } from 'kinform/testing';
import { beforeAll, expect, test } from 'vitest';
import { freshNamespace, podDraft, sharedPlane } from '../support/plane.ts';

// The shared plane belongs to another process, so all of these go through an attached handle.
let plane: ControlPlaneHandle;
let kube: Kube;

beforeAll(async () => {
  plane = await sharedPlane();
  kube = await plane.connect();
});

const EXIT_CODE = 'kinform.test/exit-code';
const containers = [{ name: 'work', image: 'example.invalid/work:1' }];

/** Creates a Job, and returns its first pod as soon as it exists, whether or not it has started. */
async function startJob(spec = {}, podSpec = {}) {
  const namespace = await freshNamespace(kube);
  const template = { spec: { restartPolicy: 'Never', containers, ...podSpec } };
  const job = await kube.create(Job, { metadata: { namespace, name: 'work' }, spec: { template, ...spec } });
  await expect.poll(async () => (await kube.list(Pod, { namespace })).items).toHaveLength(1);
  return { job, pod: (await kube.list(Pod, { namespace })).items[0] };
}

function outcome(job: Job) {
  return expect.poll(async () => {
    const end = (await kube.get(Job, job)).status?.conditions?.find(({ type }) => /^(Complete|Failed)$/.test(type));
    return end?.type === 'Failed' ? end.reason : end?.type;
  });
}

const conditionsOf = (pod: Pod) =>
  Object.fromEntries(
    pod.status.conditions.map(({ type, status, reason }) => [type, `${status} ${reason ?? ''}`.trim()]),
  );

test('a finished pod completes its Job, and stays finished', async () => {
  const { job, pod } = await startJob({}, { initContainers: [{ name: 'fetch', image: 'example.invalid/fetch:1' }] });
  const finished = await plane.finishPod(pod);
  expect(finished.spec.nodeName).toMatch(/^node-/);
  expect(finished.status).toMatchObject({
    phase: 'Succeeded',
    initContainerStatuses: [{ name: 'fetch', state: { terminated: { exitCode: 0 } } }],
    containerStatuses: [{ ready: false, started: false, state: { terminated: { exitCode: 0, reason: 'Completed' } } }],
  });
  expect(conditionsOf(finished)).toEqual({
    PodScheduled: 'True',
    Initialized: 'True PodCompleted',
    ContainersReady: 'False PodCompleted',
    Ready: 'False PodCompleted',
  });
  await outcome(job).toBe('Complete');
  expect((await kube.get(Pod, pod)).status).toEqual(finished.status);
  await expect(plane.finishPod(pod, { exitCode: 1 })).rejects.toThrow('its phase is already Succeeded');
});

test('a failed pod counts against backoffLimit', async () => {
  const { job, pod } = await startJob({ backoffLimit: 0 });
  const failed = await plane.finishPod(pod, { exitCode: 137, reason: 'OOMKilled', message: 'too big' });
  expect(failed.status.containerStatuses[0].state).toMatchObject({
    terminated: { exitCode: 137, reason: 'OOMKilled', message: 'too big' },
  });
  expect(conditionsOf(failed).Ready).toBe('False PodFailed');
  await outcome(job).toBe('BackoffLimitExceeded');
});

test('podFailurePolicy sees the exit code', async () => {
  const rules = [{ action: 'FailJob', onExitCodes: { containerName: 'work', operator: 'In', values: [42] } }];
  const { job, pod } = await startJob({ podFailurePolicy: { rules } });
  await plane.finishPod(pod, { exitCode: 42 });
  await outcome(job).toBe('PodFailurePolicy');
});

test('with restartPolicy OnFailure, failures are restarts, until one succeeds or the Job gives up', async () => {
  const start = () => startJob({ backoffLimit: 2 }, { restartPolicy: 'OnFailure' });
  const [lucky, doomed] = await Promise.all([start(), start()]);
  for (const { pod } of [lucky, doomed]) {
    const crashed = await plane.finishPod(pod, { exitCode: 1 });
    expect(crashed.status).toMatchObject({
      phase: 'Running',
      containerStatuses: [
        {
          restartCount: 1,
          state: { waiting: { reason: 'CrashLoopBackOff' } },
          lastState: { terminated: { exitCode: 1, reason: 'Error' } },
        },
      ],
    });
    expect(conditionsOf(crashed).Ready).toBe('False ContainersNotReady');
  }
  await plane.finishPod(lucky.pod);
  await plane.finishPod(doomed.pod, { exitCode: 1 });
  await outcome(lucky.job).toBe('Complete');
  await outcome(doomed.job).toBe('BackoffLimitExceeded');
});

test.each([30, 0])('a pod deleted with a grace of %i s ends as Failed, for which its Job waits', async (seconds) => {
  const rules = [{ action: 'FailJob', onExitCodes: { operator: 'In', values: [143] } }];
  const { job, pod } = await startJob({ podFailurePolicy: { rules } });
  await expect.poll(async () => (await kube.get(Pod, pod)).status.phase).toBe('Running');
  await kube.delete(Pod, pod, { gracePeriodSeconds: seconds });
  await outcome(job).toBe('PodFailurePolicy');
  await expect.poll(() => kube.get(Pod, pod).catch((error) => error)).toBeInstanceOf(NotFoundError);
});

test('each annotation makes a pod exit once, and restartPolicy Always restarts even a success', async () => {
  const pod = await kube.create(Pod, podDraft(await freshNamespace(kube), 'web'));
  for (const restartCount of [1, 2]) {
    await kube.patch(Pod, pod, { metadata: { annotations: { [EXIT_CODE]: '0' } } });
    await expect.poll(async () => (await kube.get(Pod, pod)).metadata.annotations?.[EXIT_CODE]).toBeUndefined();
    const { status } = await kube.get(Pod, pod);
    expect(status).toMatchObject({ phase: 'Running', containerStatuses: [{ ready: false, restartCount }] });
  }
});

test("a CronJob's Job runs to its end when the template carries the annotation", async () => {
  const namespace = await freshNamespace(kube);
  const template = { metadata: { annotations: { [EXIT_CODE]: '0' } }, spec: { restartPolicy: 'Never', containers } };
  const spec = { schedule: '* * * * *', suspend: true, jobTemplate: { spec: { template } } };
  const cron = await kube.create(CronJob, { metadata: { namespace, name: 'work' }, spec });
  // A missed run is made up at once, so the test need not wait for the next minute.
  const lastScheduleTime = new Date(Date.now() - 120_000).toISOString();
  await kube.patch(CronJob, cron, { status: { lastScheduleTime } }, { subresource: 'status' });
  await kube.patch(CronJob, cron, { spec: { suspend: false } });
  await expect.poll(async () => (await kube.get(CronJob, cron)).status?.lastSuccessfulTime).toBeDefined();
  await kube.delete(CronJob, cron);
});

test('finishes a pod that the stand-in ignores, and refuses bad input', async () => {
  const namespace = await freshNamespace(kube);
  const pod = await kube.create(Pod, podDraft(namespace, 'inert', { inert: true }));
  await expect(plane.finishPod(pod, { exitCode: 256 })).rejects.toThrow('from 0 to 255');
  await expect(plane.finishPod(pod, { code: 1 })).rejects.toThrow('has no option "code"');
  await expect(plane.finishPod(`${namespace}/absent`)).rejects.toThrow(NotFoundError);
  expect(await kube.get(Pod, pod)).toEqual(pod);
  expect((await plane.finishPod(`${namespace}/inert`)).status.containerStatuses[0].restartCount).toBe(1);
});
