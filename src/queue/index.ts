export type { Priority } from './lanes.ts';
export type { AddOptions, PacingOptions, ProcessOptions, WorkQueueOptions } from './options.ts';
export { WorkQueue } from './work-queue.ts';
