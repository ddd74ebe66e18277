import { Secret } from '../../api/builtins.ts';
import { qualifiedName, type Resource } from '../../api/resource.ts';
import { InformerFactory } from '../../cache/factory.ts';
import type { Kube } from '../../client/client.ts';
import { undefinedIfMissing } from '../../client/errors.ts';
import { retryOnConflict } from '../../client/retry-on-conflict.ts';
import { WorkQueue } from '../../queue/work-queue.ts';
import type { CertificateSource } from '../../server/certificates.ts';
import { createAuthority, issueServing } from '../../server/issuer.ts';
import type { KeyPair } from '../../server/options.ts';
import type { Address, Target } from '../configurations.ts';
import { secretOf } from '../settings.ts';
import { type BundleHolder, bundlePatch, bundlesIn } from './bundles.ts';
import { type Authorities, BACKDATE_MS, bundleOf, joinCertificates, rotationStep } from './rotation.ts';
import { authoritiesIn, dataOf } from './secret.ts';

export interface KeeperSetup {
  readonly kube: Kube;
  readonly address: Address;
  readonly targets: readonly Target[];
  readonly lifetimeMs: number;
  /** Hears each attempt to read the authority, with the certificate that is served if it succeeded. */
  readonly onRead: (cert: string | undefined) => void;
  readonly onError: (error: Error) => void;
}

type Found = Target & { readonly holder: BundleHolder };

const KEY = 'certificates';
/** Timers stop while a machine sleeps, and expiry goes by the wall clock. */
const MAX_WAIT_MS = 3_600_000;

/**
 * Keeps the shared authorities, every `caBundle`, and this replica's certificate current. Each replica signs a
 * certificate of its own, which never leaves its memory.
 */
export class CertificateKeeper implements CertificateSource {
  readonly #setup: KeeperSetup;
  readonly #queue: WorkQueue;
  readonly #informers: InformerFactory;
  readonly #stopped = new AbortController();
  #working: Promise<void> | undefined;
  #use: ((pair: KeyPair) => void) | undefined;
  #serving: { readonly authority: KeyPair; readonly pair: KeyPair } | undefined;
  #published = { resourceVersion: '', bundle: '', since: 0 };

  constructor(setup: KeeperSetup) {
    this.#setup = setup;
    this.#queue = new WorkQueue({ clock: setup.kube.clock, backoff: { baseMs: 100, maxMs: 30_000 } });
    this.#informers = new InformerFactory(setup.kube, { onError: setup.onError });
  }

  /** All that the API server must trust, as PEM. */
  get bundle(): string {
    return this.#published.bundle;
  }

  followCertificate(use: (pair: KeyPair) => void): void {
    this.#use = use;
    if (this.#serving) use(this.#serving.pair);
  }

  /** Resolves once there is a certificate to serve, and every target that exists trusts it. */
  async start(signal: AbortSignal): Promise<void> {
    const { address, targets, onError } = this.#setup;
    await this.#sync(signal);
    const secret = secretOf(address);
    const again = (): void => this.#queue.add(KEY);
    for (const { resource, name } of [{ resource: Secret, name: secret.name }, ...targets]) {
      const scope = { namespaces: [secret.namespace], fieldSelector: `metadata.name=${name}` };
      const informer = this.#informers.informer(resource as Resource, { ...scope, metadataOnly: true });
      informer.subscribe({ onAdd: again, onUpdate: again, onDelete: again });
    }
    await this.#informers.start({ signal });
    const stopped = this.#stopped.signal;
    this.#working = this.#queue.process(() => this.#sync(stopped), {
      onError: (error) => stopped.aborted || onError(error),
    });
  }

  async stop(): Promise<void> {
    this.#stopped.abort();
    this.#queue.shutdown();
    await Promise.all([this.#informers.stop(), this.#working]);
  }

  async #sync(signal: AbortSignal): Promise<void> {
    try {
      let waitMs: number | undefined;
      while (waitMs === undefined) waitMs = await retryOnConflict(() => this.#step(signal), { signal });
      this.#queue.add(KEY, { delayMs: Math.min(waitMs, MAX_WAIT_MS) });
      this.#setup.onRead(this.#serving?.pair.cert);
    } catch (error) {
      this.#setup.onRead(undefined);
      throw error;
    }
  }

  /** Resolves with the time until the next step, or with undefined after it has changed the Secret. */
  async #step(signal: AbortSignal): Promise<number | undefined> {
    const { kube, address } = this.#setup;
    // The targets are read first. If another replica publishes newer authorities than the Secret shows us below, their
    // resourceVersions change, and we cannot write the older bundle over its work.
    const found = await this.#readTargets(signal);
    const metadata = secretOf(address);
    // Unlike a create, an apply can be allowed for one name alone.
    const secret =
      (await kube.get(Secret, metadata, { signal }).catch(undefinedIfMissing)) ??
      (await kube.apply(Secret, { metadata }, { signal }));
    const { resourceVersion } = secret.metadata;
    const store = async (authorities: Authorities): Promise<undefined> => {
      await kube.patch(Secret, secret, { metadata: { resourceVersion }, data: dataOf(authorities) }, { signal });
    };
    const authorities = authoritiesIn(secret);
    if (!authorities) return store(await this.#firstAuthorities(found));
    try {
      await this.#publish(found, resourceVersion, bundleOf(authorities), signal);
    } finally {
      await this.#serve(authorities.current);
    }
    const step = rotationStep(authorities, kube.clock.now(), kube.clock.monotonic() - this.#published.since);
    if (step.action === 'wait') return step.ms;
    return store(step.action === 'store' ? step.authorities : { ...authorities, next: await this.#newAuthority() });
  }

  async #readTargets(signal: AbortSignal): Promise<Found[]> {
    const { kube, targets, address } = this.#setup;
    const read = async (target: Target): Promise<Found[]> => {
      const holder = (await kube.get(target.resource, target.name, { signal }).catch(undefinedIfMissing)) as
        | BundleHolder
        | undefined;
      if (holder && bundlesIn(holder, address).length > 0) return [{ ...target, holder }];
      if (!address.url && !this.#serving) {
        const fields = { resource: qualifiedName(target.resource), name: target.name };
        kube.logger.warn(fields, "the API server is not set up to call this webhook; apply the operator's manifests");
      }
      return [];
    };
    return (await Promise.all(targets.map(read))).flat();
  }

  /** For a Secret that is new, or was deleted. What is served and trusted now stays so through an ordinary rotation. */
  async #firstAuthorities(found: readonly Found[]): Promise<Authorities> {
    const previous = joinCertificates(found.flatMap(({ holder }) => bundlesIn(holder, this.#setup.address)));
    const fresh = await this.#newAuthority();
    return this.#serving ? { current: this.#serving.authority, next: fresh, previous } : { current: fresh, previous };
  }

  #newAuthority(): Promise<KeyPair> {
    const { kube, address, lifetimeMs } = this.#setup;
    const now = kube.clock.now();
    const validity = { notBefore: new Date(now - BACKDATE_MS), notAfter: new Date(now + lifetimeMs) };
    // A client finds a certificate's authority by name, so each has its own.
    return createAuthority(`${address.name.slice(0, 40)}-ca@${Math.floor(now)}`, validity);
  }

  async #publish(found: readonly Found[], resourceVersion: string, bundle: string, signal: AbortSignal): Promise<void> {
    const { kube, address } = this.#setup;
    const outdated = found.filter(({ holder }) => bundlesIn(holder, address).some((trusted) => trusted !== bundle));
    if (outdated.length === 0 && resourceVersion === this.#published.resourceVersion) return;
    for (const { resource, name, holder } of outdated) {
      await kube.patch(resource, name, bundlePatch(holder, address, bundle), { signal });
    }
    this.#published = { resourceVersion, bundle, since: kube.clock.monotonic() };
  }

  async #serve(authority: KeyPair): Promise<void> {
    if (this.#serving?.authority.cert === authority.cert) return;
    const { name, namespace, url } = this.#setup.address;
    const host = url ? new URL(url).hostname.replace(/^\[|\]$/g, '') : `${name}.${namespace}.svc`;
    const pair = await issueServing(authority, [host]);
    this.#use?.(pair);
    if (this.#serving) this.#setup.kube.logger.info({}, 'the webhooks now serve a certificate of the new authority');
    this.#serving = { authority, pair };
  }
}
