export type { WebhookBuilder } from './builder.ts';
export { AdmissionDenied } from './errors.ts';
export type * from './options.ts';
export type * from './types.ts';
