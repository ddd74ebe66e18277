import type { Clock } from '../core/clock.ts';
import type { Logger } from '../core/logger.ts';
import type { RateLimit } from '../core/token-bucket.ts';
import type { ConfigOptions } from './config/config.ts';

export interface ConnectOptions extends ConfigOptions {
  /** Default: 200 requests a second, in bursts of 400. Watches are exempt. */
  readonly rateLimit?: RateLimit | undefined;
  /**
   * For a call with no `timeoutMs`: how long a write may take, and how long a read may go without receiving any of its
   * answer. Retries are included. Default: 60 s.
   */
  readonly requestTimeoutMs?: number | undefined;
  /** A watch is renewed after between half of this and all of it. Default: 5 minutes. */
  readonly watchTimeoutMs?: number | undefined;
  /** An HTTP/2 connection that is silent for this long, even to a PING, is replaced. Default: 15 s. */
  readonly healthTimeoutMs?: number | undefined;
  /** The name recorded in `managedFields` and sent as the user agent. Default: `kinform`. */
  readonly fieldManager?: string | undefined;
  /** Inherited by everything built on this client. Default: silent. */
  readonly logger?: Logger | undefined;
  /**
   * Called once with each distinct warning of the server, as for an unknown field or a deprecated API.
   * Default: they go to the logger, or to stderr if there is none.
   */
  readonly onWarning?: ((text: string) => unknown) | undefined;
  /** Inherited by everything built on this client. Network deadlines and retries always run on real time. */
  readonly clock?: Clock | undefined;
}

export const CONNECT_OPTIONS = [
  ...['kubeconfig', 'kubeconfigText', 'context', 'server', 'impersonate', 'serviceAccountDir', 'fieldManager'],
  ...['logger', 'onWarning', 'clock', 'rateLimit', 'requestTimeoutMs', 'watchTimeoutMs', 'healthTimeoutMs'],
];
