import { type batchv1, type Converters, defineResource, embedded, type ObjectOf } from 'kinform';
import { z } from 'zod';

const common = {
  group: 'batch.example.com',
  kind: 'CronJob',
  plural: 'cronjobs',
  namespaced: true,
  status: z.object({ active: z.array(z.string()).optional(), lastScheduleTime: z.iso.datetime().optional() }),
  printerColumns: [{ name: 'Last run', jsonPath: '.status.lastScheduleTime', type: 'date' }],
} as const;

const spec = {
  jobTemplate: z.custom<batchv1.JobTemplateSpec>(embedded('batchv1.JobTemplateSpec')).describe('The Job to run.'),
  suspend: z.boolean().default(false).describe('Starts no Job while it is true.'),
  concurrencyPolicy: z
    .enum(['Allow', 'Forbid', 'Replace'])
    .default('Allow')
    .describe('For a run that is due while another is active.'),
  startingDeadlineSeconds: z.int().min(1).optional().describe('A run that is later than this is skipped.'),
  successfulJobsHistoryLimit: z.int().min(0).default(3),
  failedJobsHistoryLimit: z.int().min(0).default(1),
};

/** In v1, the schedule is one line, as in a crontab. Objects are stored in this version. */
export const CronJobV1 = defineResource({
  ...common,
  version: 'v1',
  spec: z.object({
    ...spec,
    schedule: z
      .string()
      .regex(/^[^ :]+( [^ :]+){4}$/)
      .describe('Five cron fields, in UTC.'),
  }),
});
export type CronJob = ObjectOf<typeof CronJobV1>;

const field = z
  .string()
  .regex(/^[^ :]+$/)
  .default('*');

/** In v2, each part of the schedule is a field. */
export const CronJobV2 = defineResource({
  ...common,
  version: 'v2',
  spec: z.object({
    ...spec,
    schedule: z.object({ minute: field, hour: field, dayOfMonth: field, month: field, dayOfWeek: field }),
  }),
});

/** The server may leave out any field when it asks for a conversion, so neither function counts on one. */
export const converters: Converters<CronJob, ObjectOf<typeof CronJobV2>> = {
  up: ({ spec }) => {
    const [minute, hour, dayOfMonth, month, dayOfWeek] = spec?.schedule?.split(' ') ?? [];
    const schedule = minute ? { minute, hour, dayOfMonth, month, dayOfWeek } : undefined;
    return { spec: spec && { ...spec, schedule } };
  },
  down: ({ spec }) => {
    const { minute = '*', hour = '*', dayOfMonth = '*', month = '*', dayOfWeek = '*' } = spec?.schedule ?? {};
    const schedule = spec?.schedule && [minute, hour, dayOfMonth, month, dayOfWeek].join(' ');
    return { spec: spec && { ...spec, schedule } };
  },
};
