export type { BackoffOptions } from './backoff.ts';
export type { Clock } from './clock.ts';
export {
  ConfigError,
  DecodeError,
  KinformError,
  LimitError,
  StoppedError,
  TimeoutError,
  UsageError,
} from './errors.ts';
export type { Logger } from './logger.ts';
export type { RateLimit } from './token-bucket.ts';
