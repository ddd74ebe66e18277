import { Cron } from 'croner';
import { type Clock, Job, type ReconcileContext, type ReconcileResult } from 'kinform';
import type { CronJob } from './api.ts';

/** Throws if the schedule is not valid. */
export function parseSchedule(schedule: string): Cron {
  return new Cron(schedule, { timezone: 'UTC' });
}

/** A Job is named after its minute, so a repeated reconcile cannot start a run twice. */
const nameAt = ({ metadata }: CronJob, time: number): string => `${metadata.name}-${time / 60_000}`;
const timeOf = ({ metadata }: Job): number => Number(metadata.name.split('-').at(-1)) * 60_000;
const hasEnded = ({ status }: Job, type: 'Complete' | 'Failed'): boolean =>
  status?.conditions?.some((condition) => condition.type === type && condition.status === 'True') ?? false;

export async function reconcile(
  cronJob: CronJob,
  ctx: ReconcileContext<CronJob>,
  clock: Clock,
): Promise<ReconcileResult> {
  const { metadata, spec, status } = cronJob;
  const now = clock.now();
  const jobs = (): Job[] => ctx.owned(Job).sort((a, b) => timeOf(b) - timeOf(a));
  const active = (): Job[] => jobs().filter((job) => !hasEnded(job, 'Complete') && !hasEnded(job, 'Failed'));
  const lastRun = (): number => Math.max(Date.parse(status?.lastScheduleTime ?? '') || 0, ...jobs().map(timeOf));
  const remove = (job: Job): Promise<void> => ctx.delete(Job, job);

  // Of the runs that were missed, only the latest is made up for.
  const cron = parseSchedule(spec.schedule);
  const due = cron.previousRuns(1, new Date(now - (now % 1000) + 1000))[0]?.getTime() ?? 0;
  const isNew = due > Math.max(lastRun(), Date.parse(metadata.creationTimestamp ?? ''));
  const isLate = now - due > (spec.startingDeadlineSeconds ?? Infinity) * 1000;
  const isBlocked = spec.suspend || (spec.concurrencyPolicy === 'Forbid' && active().length > 0);
  if (isNew && !isLate && !isBlocked) {
    if (spec.concurrencyPolicy === 'Replace') await Promise.all(active().map(remove));
    const { labels, annotations } = spec.jobTemplate.metadata ?? {};
    await ctx.create(Job, {
      metadata: { name: nameAt(cronJob, due), labels, annotations },
      spec: spec.jobTemplate.spec,
    });
  }

  // The status records the last run before its Job can be pruned.
  const lastScheduleTime = lastRun() > 0 ? new Date(lastRun()).toISOString() : undefined;
  await ctx.setStatus({ active: active().map((job) => job.metadata.name), lastScheduleTime });
  const surplus = (type: 'Complete' | 'Failed', limit: number): Job[] =>
    jobs()
      .filter((job) => hasEnded(job, type))
      .slice(limit);
  await Promise.all(
    [...surplus('Complete', spec.successfulJobsHistoryLimit), ...surplus('Failed', spec.failedJobsHistoryLimit)].map(
      remove,
    ),
  );

  const next = cron.nextRun(new Date(now));
  return next ? { requeueAfterMs: Math.max(0, next.getTime() - clock.now()) } : {};
}
