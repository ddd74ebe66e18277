export type { FinishPodOptions } from './finish-pod.ts';
export type { KubeletOptions } from './options.ts';
