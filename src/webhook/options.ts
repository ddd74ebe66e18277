import type { MatchCondition } from '../api/generated/admissionregistration.ts';
import type { Selector } from '../labels/index.ts';
import type { Operation } from './types.ts';

/** Where a manager serves its webhooks, and how it gets their certificate. */
export interface WebhookServerOptions {
  /** The name of the Service and of the webhook configurations. The Secret is `NAME-webhook-ca`. */
  readonly name: string;
  /** Where the Service and the Secret are. Default: the client's namespace. */
  readonly namespace?: string | undefined;
  /** Default: every interface. */
  readonly host?: string | undefined;
  /** 0 picks a free one; see `manager.ports`. Default: the port of `url`, else 9443. */
  readonly port?: number | undefined;
  /**
   * The HTTPS address at which the API server reaches this process, where there is no Service. The manager then
   * installs its CRDs and registers its webhooks itself. With `port: 0`, a URL with no port gets the one that is picked.
   */
  readonly url?: string | undefined;
  /** PEM files to serve, such as cert-manager's, in place of the manager's own certificates. */
  readonly certFile?: string | undefined;
  readonly keyFile?: string | undefined;
  /** The authority of `certFile`, which is registered with `url`. Default: the API server's system roots. */
  readonly caFile?: string | undefined;
  /** How often the files are checked for a change. Default: 10 s. */
  readonly reloadMs?: number | undefined;
  /** How long each of the manager's own authorities is valid. It is replaced after two thirds. Default: 365 days. */
  readonly certificateLifetimeMs?: number | undefined;
  /** How long a stopping manager goes on serving, while its Service forgets it. Default: 5 s, or 0 with `url`. */
  readonly shutdownDelayMs?: number | undefined;
  /** The largest admission review. Default: 16 MiB. */
  readonly maxBodyBytes?: number | undefined;
  /** The largest conversion review, which may hold a whole list. Default: 64 MiB. */
  readonly maxConversionBytes?: number | undefined;
}

/** Which requests a webhook is asked about, and what happens when it cannot be reached. */
export interface AdmissionOptions {
  /** Tells apart several webhooks of one resource. It becomes part of the path and of the name that users see. */
  readonly name?: string | undefined;
  /** Default: `CREATE` and `UPDATE`, or `CONNECT` for a subresource such as `exec`. Only a validating webhook can take the other two. */
  readonly operations?: readonly Operation[] | undefined;
  /** Reviews writes to a subresource, such as `status`, in place of those to the object. */
  readonly subresource?: string | undefined;
  /** Selects by the labels of the object's namespace. */
  readonly namespaceSelector?: Selector | undefined;
  /** Selects by the labels of the old or the new object. */
  readonly objectSelector?: Selector | undefined;
  /** CEL expressions that must all hold. The API server evaluates them. */
  readonly matchConditions?: readonly MatchCondition[] | undefined;
  /** What the API server does when no replica answers. A denial holds under both. Default: `Fail`. */
  readonly failurePolicy?: 'Fail' | 'Ignore' | undefined;
  /** The API server's wait, from 1 s to 30 s, rounded up to seconds. A function has 80% of it. Default: 10 s. */
  readonly timeoutMs?: number | undefined;
  /** `IfNeeded` calls a mutating webhook again if a later one changed the object. Default: `Never`. */
  readonly reinvocationPolicy?: 'Never' | 'IfNeeded' | undefined;
}
