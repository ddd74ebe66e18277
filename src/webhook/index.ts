export { HttpError } from '../server/http-error.ts';
export type { SecureListenOptions } from '../server/options.ts';
export { type AdmissionResponse, AdmissionServer, type AdmissionServerOptions } from './admission-server.ts';
export type { WebhookBuilder } from './builder.ts';
export { AdmissionDenied } from './errors.ts';
export type * from './options.ts';
export type { ReviewField } from './review-body.ts';
export type * from './types.ts';
