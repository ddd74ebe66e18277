export { connect, type Kube } from './client.ts';
export type { Encoding } from './codec/codec.ts';
export type { ConfigOptions, Impersonation, KubeConfigLike } from './config/config.ts';
export type { DiscoveredResource } from './discovery.ts';
export {
  type Action,
  AlreadyExistsError,
  ApiError,
  ConflictError,
  ConnectionError,
  ForbiddenError,
  GoneError,
  InvalidError,
  isMissingObject,
  NotFoundError,
  type Status,
  type StatusCause,
  TooManyRequestsError,
  UnauthorizedError,
} from './errors.ts';
export { jsonPointer } from './json-pointer.ts';
export { offlineClient } from './offline.ts';
export type * from './options.ts';
export { type RetryOnConflictOptions, retryOnConflict } from './retry-on-conflict.ts';
export type * from './streams/options.ts';
