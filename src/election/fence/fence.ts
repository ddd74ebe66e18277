import { randomUUID } from 'node:crypto';
import { Lease, ValidatingAdmissionPolicy, ValidatingAdmissionPolicyBinding } from '../../api/builtins.ts';
import { keyOf } from '../../api/key.ts';
import type { Resource } from '../../api/resource.ts';
import { compareVersions } from '../../api/resource-version.ts';
import type { Kube } from '../../client/client.ts';
import type { CurrentUser } from '../../client/current-user.ts';
import {
  AlreadyExistsError,
  ConflictError,
  ForbiddenError,
  isMissingObject,
  isOutage,
  NotFoundError,
  undefinedIfMissing,
} from '../../client/errors.ts';
import { impersonationHeaders } from '../../client/headers.ts';
import type { RequestOptions } from '../../client/options.ts';
import { manifestFor } from '../../client/rbac-manifest.ts';
import { guardWithTerm, sleep } from '../../core/abort.ts';
import { backoffMs, jitter } from '../../core/backoff.ts';
import { systemClock } from '../../core/clock.ts';
import { StoppedError, UsageError } from '../../core/errors.ts';
import type { LeaseName } from '../options.ts';
import { FenceError } from './errors.ts';
import {
  bindingOf,
  decidingPart,
  policyOf,
  policyYaml,
  type Refusal,
  refusalIn,
  TERM_EXTRA,
  type TermId,
  termValue,
} from './policy.ts';
import { fenceRights, userToImpersonate } from './rights.ts';

/** How long a problem may last before it is an error. The server reloads its policies once a second. */
const PATIENCE_MS = 10_000;
/** The same for a new term, where the fence has worked before and a lagging cache is the likely cause. */
const TERM_PATIENCE_MS = 60_000;
const BACKOFF = { baseMs: 10, maxMs: 1000 };
const REQUEST_TIMEOUT_MS = 10_000;
/** The proof changes this annotation of the Lease, to see that the policy follows the Lease. */
const PROOF_ANNOTATION = 'kinform.dev/fence-proof';
const NO_SUCH_TERM: TermId = { holder: 'probe', acquireTime: 'never' };
const FROZEN =
  'If this lasts, restart the API servers: they stop following Leases for good once no binding has a Lease as its parameter';

/** Why the fence cannot be relied on yet. */
interface Problem {
  readonly text: string;
  readonly cause?: unknown;
  readonly patienceMs?: number;
}

/** Has the API server refuse the writes of every term of a Lease but the current one. */
export class TermFence {
  readonly #kube: Kube;
  readonly #lease: LeaseName;
  #user: CurrentUser | undefined;
  #hasWorked = false;

  constructor(kube: Kube, { namespace, name }: LeaseName) {
    this.#kube = kube;
    this.#lease = { namespace, name };
  }

  /**
   * Resolves once the server has refused a made-up term on the strength of a fresh view of the Lease. It creates the
   * Lease, with no holder, if it is missing. It waits out an outage, and rejects with a FenceError if a problem lasts.
   */
  async prove(signal: AbortSignal | undefined): Promise<void> {
    let changedAt: string | undefined;
    await this.#until(signal, async (options) => {
      this.#user ??= await userToImpersonate(this.#kube, options);
      const problem = await this.#checkObjects(options);
      if (problem) return problem;
      changedAt ??= await this.#changeLease(options);
      const seen = (await this.#probe(NO_SUCH_TERM, options))?.leaseVersion;
      if (seen && compareVersions(seen, changedAt) >= 0) return undefined;
      // A Lease that was deleted meanwhile is created again in the next round.
      if (!seen && !(await this.#readLease(options).catch(undefinedIfMissing))) changedAt = undefined;
      return { text: `the policy does not see the Lease as it is now. ${FROZEN}` };
    });
    this.#hasWorked = true;
  }

  /** A guard that calls `guard`, and names `term` on each write that it is given to. Call `prove` first. */
  bind(guard: () => void, term: TermId): () => void {
    return guardWithTerm(guard, {
      connection: this.#kube.connection,
      headers: impersonationHeaders({ ...this.#self(), extra: { [TERM_EXTRA]: [termValue(this.#lease, term)] } }),
      refused: (error) => refusalIn(error, this.#lease) !== undefined,
    });
  }

  /**
   * Resolves once the server accepts `term`, and so refuses those before it. It rejects with a FenceError if the fence
   * is no longer in force. Abort `signal` when the term ends.
   */
  accepted(term: TermId, signal: AbortSignal | undefined): Promise<void> {
    return this.#until(signal, async (options) => {
      // A policy that is not in force accepts every term, so it must first refuse one.
      const [problem, refusal] = await Promise.all([this.#checkObjects(options), this.#probe(NO_SUCH_TERM, options)]);
      if (problem) return problem;
      if (refusal?.leaseVersion && !(await this.#probe(term, options))) return undefined;
      return { text: `the policy does not see the new term in the Lease. ${FROZEN}`, patienceMs: TERM_PATIENCE_MS };
    });
  }

  /** Repeats `check` until it finds no problem. The waits are on real time, as the server's caches are. */
  async #until(
    signal: AbortSignal | undefined,
    check: (options: RequestOptions) => Promise<Problem | undefined>,
  ): Promise<void> {
    const options = { signal, throttle: false, retry: false, timeoutMs: REQUEST_TIMEOUT_MS };
    let since: number | undefined;
    for (let tries = 0; ; tries++) {
      let problem: Problem | undefined;
      try {
        problem = await check(options);
        if (!problem) return;
      } catch (err) {
        signal?.throwIfAborted();
        // Rights that were just granted take a moment to reach the authorizer.
        if (err instanceof ForbiddenError && this.#user)
          problem = { text: err.status.message ?? err.message, cause: err };
        else if (this.#mayPass(err))
          this.#kube.logger.warn({ err, lease: keyOf(this.#lease) }, 'cannot check the fence');
        else throw err;
      }
      const now = systemClock.monotonic();
      since = problem && (since ?? now);
      if (problem && now - (since as number) >= (problem.patienceMs ?? PATIENCE_MS)) throw await this.#failure(problem);
      await sleep(systemClock, jitter(backoffMs(tries, BACKOFF)), signal);
    }
  }

  /** At the start, any other error means a wrong name or credential. Later it must not end a process that has worked. */
  #mayPass(error: unknown): boolean {
    return this.#hasWorked ? !(error instanceof StoppedError || error instanceof UsageError) : isOutage(error);
  }

  /** A probe is one kind of write in one namespace. Only the objects show that the policy covers all the others. */
  async #checkObjects(options: RequestOptions): Promise<Problem | undefined> {
    const expected = [
      [ValidatingAdmissionPolicy, policyOf(this.#lease)],
      [ValidatingAdmissionPolicyBinding, bindingOf(this.#lease)],
    ] as const;
    const problems = expected.map(async ([resource, wanted]): Promise<Problem | undefined> => {
      const name = wanted.metadata.name as string;
      const what = `the ${resource.kind} "${name}"`;
      try {
        const stored = await this.#kube.get(resource as Resource<ValidatingAdmissionPolicy>, name, options);
        if (decidingPart(stored) === decidingPart(wanted)) return undefined;
        return { text: `${what} has been changed; \`kubectl replace\` also removes what was added to it` };
      } catch (cause) {
        if (isMissingObject(cause)) return { text: `${what} is missing`, cause };
        if (!(cause instanceof NotFoundError)) throw cause;
        return { text: 'this server has no admission policies, which need Kubernetes 1.30', cause, patienceMs: 0 };
      }
    });
    return (await Promise.all(problems)).find(Boolean);
  }

  /** Returns a version that the Lease did not have before this call. Another's write serves as well as ours. */
  async #changeLease(options: RequestOptions): Promise<string> {
    const lease = await this.#readLease(options).catch(undefinedIfMissing);
    const annotations = { ...lease?.metadata.annotations, [PROOF_ANNOTATION]: randomUUID() };
    const writing = lease
      ? this.#kube.update(Lease, { ...lease, metadata: { ...lease.metadata, annotations } }, options)
      : this.#kube.create(Lease, { metadata: this.#lease, spec: {} }, options);
    const changed = await writing.catch((error) => {
      if (error instanceof ConflictError || error instanceof AlreadyExistsError) return this.#readLease(options);
      throw error;
    });
    return changed.metadata.resourceVersion;
  }

  #readLease(options: RequestOptions): Promise<Lease> {
    return this.#kube.get(Lease, this.#lease, options);
  }

  /** A dry run of creating the Lease, under `term`. The server asks its policies before it looks at quotas and names. */
  async #probe(term: TermId, options: RequestOptions): Promise<Refusal | undefined> {
    const guard = this.bind(() => {}, term);
    try {
      await this.#kube.create(Lease, { metadata: this.#lease }, { ...options, guard, dryRun: true });
      return undefined;
    } catch (error) {
      const refusal = refusalIn(error, this.#lease);
      const overQuota = error instanceof ForbiddenError && error.message.includes('exceeded quota');
      if (refusal || overQuota || error instanceof AlreadyExistsError) return refusal;
      throw error;
    }
  }

  async #failure({ text, cause }: Problem): Promise<FenceError> {
    const user = this.#self();
    const rights = await manifestFor(fenceRights(this.#lease, user), user.username);
    const summary = `the fence of Lease ${keyOf(this.#lease)} is not in force: ${text}`;
    return new FenceError(summary, `${rights}---\n${await policyYaml(this.#lease)}`, { cause });
  }

  #self(): CurrentUser {
    if (!this.#user) throw new UsageError('prove the fence before using it');
    return this.#user;
  }
}
