export type { FinishPodOptions } from './finish-pod.ts';
export type { KubeletLog, KubeletOptions, KubeletProcess } from './options.ts';
