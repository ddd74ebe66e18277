import type { Readable } from 'node:stream';
import { Pod } from '../api/builtins.ts';
import { nameOf, type ObjectRef } from '../api/key.ts';
import type { DraftInput, KubeObject, Patch } from '../api/object.ts';
import type { CreatedFrom, Resource } from '../api/resource.ts';
import type { MetadataOnly, Selected, SelectPath } from '../api/select.ts';
import { type Clock, systemClock } from '../core/clock.ts';
import { type Logger, silentLogger } from '../core/logger.ts';
import type { RateLimit } from '../core/token-bucket.ts';
import { denied } from './access-review.ts';
import { checkOptions } from './arguments.ts';
import { readBytes, readJson } from './body.ts';
import * as calls from './calls.ts';
import type { Encoding, Shape } from './codec/codec.ts';
import type { ClusterConfig } from './config/config.ts';
import { loadConfig } from './config/load.ts';
import { type DiscoveredResource, discoverResources, resolveName } from './discovery.ts';
import type { Status } from './errors.ts';
import type * as O from './options.ts';
import { type CacheHooks, Reader } from './reader.ts';
import { type Call, Requester } from './requester.ts';
import type * as S from './streams/options.ts';

/** Finds a cluster as kubectl does, or through the pod's service account. It sends no request. */
export async function connect(options: O.ConnectOptions = {}): Promise<Kube> {
  checkOptions('connect', options);
  const { clock = systemClock, logger = silentLogger } = options;
  return new Kube(await loadConfig(options, { clock, logger }), options);
}

/** A client for one cluster and one user; `connect` makes one. The objects that it returns are deeply frozen. */
export class Kube {
  /** The context's or the pod's namespace. No call uses it unless you pass it. */
  readonly namespace: string;
  readonly server: string;
  readonly fieldManager: string;
  readonly clock: Clock;
  readonly logger: Logger;
  readonly #config: ClusterConfig;
  readonly #requester: Requester;

  /** @internal */
  constructor(config: ClusterConfig, options: O.ConnectOptions, shared?: Requester) {
    this.#config = config;
    this.namespace = config.namespace;
    this.server = config.server.href.replace(/\/$/, '');
    this.fieldManager = options.fieldManager ?? 'kinform';
    this.clock = options.clock ?? systemClock;
    this.logger = options.logger ?? silentLogger;
    this.#requester = shared ?? new Requester(config, options, this.fieldManager, this.logger);
  }

  /** A consistent read of one object. Rejects with a NotFoundError if there is none. */
  async get<T extends KubeObject>(resource: Resource<T>, ref: ObjectRef, options: O.GetOptions = {}): Promise<T> {
    checkOptions('get', options);
    return this.#json(calls.get(resource, ref, options), options);
  }

  /** A consistent list, read page by page. */
  list<T extends KubeObject, const P extends SelectPath<T>>(
    resource: Resource<T>,
    options: O.ListOptions & { readonly select: readonly P[] },
  ): Promise<O.ObjectList<Selected<T, P>>>;
  list<T extends KubeObject>(
    resource: Resource<T>,
    options: O.ListOptions & { readonly metadataOnly: true },
  ): Promise<O.ObjectList<MetadataOnly<T>>>;
  list<T extends KubeObject>(resource: Resource<T>, options?: O.ListOptions): Promise<O.ObjectList<T>>;
  async list(resource: Resource, options: O.ListOptions & Shape = {}): Promise<O.ObjectList<KubeObject>> {
    checkOptions('list', options);
    const { select, metadataOnly } = options;
    return this.reader(resource, { select, metadataOnly, managedFields: true }).list(options);
  }

  /** The events of one watch request, which the server ends after some minutes. For an unbroken view, use an informer. */
  async *watch<T extends KubeObject>(
    resource: Resource<T>,
    options: O.WatchOptions = {},
  ): AsyncGenerator<O.WatchEvent<T>, void> {
    checkOptions('watch', options);
    // JSON, since a single request could not start over on meeting a protobuf field that the table lacks.
    for await (const events of this.reader<T>(resource, { managedFields: true }, 'json').watch(options)) yield* events;
  }

  async create<T extends KubeObject, Input extends KubeObject = T>(
    resource: Resource<T> & CreatedFrom<Input>,
    object: NoInfer<DraftInput<Input>>,
    options: O.WriteOptions = {},
  ): Promise<T> {
    checkOptions('create', options);
    return this.#json(calls.create(resource, object, this.#managed(options)), options);
  }

  /** Replaces a whole object. Rejects with a ConflictError if its resourceVersion is no longer the current one. */
  async update<T extends KubeObject>(
    resource: Resource<T>,
    object: NoInfer<T>,
    options: O.WriteOptions = {},
  ): Promise<T> {
    checkOptions('update', options);
    return this.#json(calls.update(resource, object, this.#managed(options)), options);
  }

  /** Changes some fields. Put `metadata.resourceVersion` or `metadata.uid` in the patch to make it a precondition. */
  async patch<T extends KubeObject>(
    resource: Resource<T>,
    ref: ObjectRef,
    patch: NoInfer<Patch<T>> | readonly O.JsonPatchOperation[],
    options: O.PatchOptions = {},
  ): Promise<T> {
    checkOptions('patch', options);
    return this.#json(calls.patch(resource, ref, patch, this.#managed(options)), options);
  }

  /** Server-side apply: creates the object, or makes the fields that this manager owns be exactly those given. */
  async apply<T extends KubeObject>(
    resource: Resource<T>,
    object: NoInfer<Patch<T>>,
    options: O.ApplyOptions = {},
  ): Promise<T> {
    checkOptions('apply', options);
    return this.#json(calls.apply(resource, object as object, this.#managed(options)), options);
  }

  /** Resolves with the object if the server returns it, as it does while finalizers or a grace period hold it. */
  async delete<T extends KubeObject>(
    resource: Resource<T>,
    ref: ObjectRef,
    options: O.DeleteOptions = {},
  ): Promise<T | undefined> {
    const answer = (await this.deleteWithStatus(resource, ref, options)) as T;
    return answer.metadata?.uid ? answer : undefined;
  }

  /** @internal Where the server does not return the object, it returns a Status with the object's UID. */
  async deleteWithStatus(resource: Resource, ref: ObjectRef, options: O.DeleteOptions): Promise<KubeObject | Status> {
    checkOptions('delete', options);
    return this.#json(calls.remove(resource, ref, options), options);
  }

  /** Deletes all that match, in one namespace if the resource has them. */
  async deleteCollection(resource: Resource, options: O.Selection & O.DeleteOptions): Promise<void> {
    checkOptions('deleteCollection', options);
    await this.#requester.call(calls.removeAll(resource, options), options, async ({ body }) => {
      for await (const _ of body);
    });
  }

  /** Deletes a pod if its disruption budgets allow. A TooManyRequestsError means not yet. */
  async evict(ref: ObjectRef, options: O.DeleteOptions = {}): Promise<void> {
    checkOptions('evict', options);
    const { namespace, name } = nameOf(ref);
    const deleteOptions = calls.deleteOptions(options);
    const body = { apiVersion: 'policy/v1', kind: 'Eviction', metadata: { namespace, name }, deleteOptions };
    await this.#json(calls.subresource(Pod, ref, 'eviction', { body }), options);
  }

  /** A subresource with a type of its own, such as `scale`, `binding` or `token`. */
  async subresource<Out = unknown>(
    resource: Resource,
    ref: ObjectRef,
    name: string,
    options: O.RawRequestOptions = {},
  ): Promise<Out> {
    checkOptions('subresource', options);
    return this.#json(calls.subresource(resource, ref, name, options), options);
  }

  /** Any JSON endpoint, such as `/version`. Escape what you put in `path`. */
  async request<Out = unknown>(options: O.RawRequestOptions & { readonly path: string }): Promise<Out> {
    checkOptions('request', options);
    return this.#json(calls.raw(options.path, options), options);
  }

  /** A container's log so far. */
  async logs(ref: ObjectRef, options: O.LogOptions = {}): Promise<string> {
    checkOptions('logs', options);
    const { container, previous, tailLines, sinceSeconds, timestamps } = options;
    const call = calls.subresource(Pod, ref, 'log', {
      query: { container, previous, tailLines, sinceSeconds, timestamps },
    });
    return String(await this.#requester.call({ ...call, accept: '*/*' }, options, readBytes));
  }

  /**
   * Follows one run of a container until it ends, and resumes after a break with no line lost or repeated. Each chunk
   * of the stream is one line, as a string with its newline.
   */
  async followLogs(ref: ObjectRef, options: S.FollowLogsOptions = {}): Promise<Readable> {
    return (await import('./streams/follow-logs.ts')).followLogs(this, ref, options);
  }

  /** Starts a program in a container, with no shell, and gives its streams. It is never started twice. */
  async exec(ref: ObjectRef, command: readonly string[], options: S.ExecOptions = {}): Promise<S.PodProcess> {
    return (await import('./streams/exec.ts')).exec(this, ref, command, options);
  }

  /** Runs a program in a container, with no shell, and resolves with its output and its exit code, even if not 0. */
  async execOutput(
    ref: ObjectRef,
    command: readonly string[],
    options: S.ExecOutputOptions = {},
  ): Promise<S.ExecOutput> {
    // An input stream that fails during the import must not end the process. The call reports its error.
    (options?.input as Partial<Readable> | undefined)?.on?.('error', () => {});
    return (await import('./streams/exec.ts')).execOutput(this, ref, command, options);
  }

  /** Connects to a container's main process. Its `exited` does not give the container's exit code: the pod's status does. */
  async attach(ref: ObjectRef, options: S.ExecOptions = {}): Promise<S.PodProcess> {
    return (await import('./streams/exec.ts')).attach(this, ref, options);
  }

  /** Listens on a local port, on loopback by default, and leads each connection to `port` of the pod. */
  async portForward(ref: ObjectRef, port: number, options: S.PortForwardOptions = {}): Promise<S.PortForward> {
    return (await import('./streams/port-forward.ts')).portForward(this, ref, port, options);
  }

  /** Whether the server would let this client do something. */
  async can(access: O.Access, options: O.RequestOptions = {}): Promise<boolean> {
    return (await this.#json<{ status: { allowed: boolean } }>(calls.review(access), options)).status.allowed;
  }

  /**
   * Those of `accesses` that the server would refuse. It takes about one request for each namespace, outside the rate
   * limit. For an access without a `name`, a rule that allows it for some names counts.
   */
  denied(accesses: readonly O.Access[], options: O.RequestOptions = {}): Promise<O.Access[]> {
    return denied(this, accesses, options);
  }

  /** Every resource in every served version, preferred ones first. A group that does not answer is left out. */
  async discover(options: O.RequestOptions = {}): Promise<DiscoveredResource[]> {
    return discoverResources(this, options);
  }

  /** The resource that kubectl would take `text` for: `po`, `Deployment`, `leases.coordination.k8s.io`. */
  async resolve(text: string, options: O.RequestOptions = {}): Promise<DiscoveredResource> {
    return resolveName(this, text, options);
  }

  /** Calls `listener` for each HTTP exchange. Returns a function that stops that. */
  onRequest(listener: (record: O.RequestRecord) => unknown): () => void {
    return this.#requester.records.add(listener);
  }

  setRateLimit(limit: RateLimit): void {
    this.#requester.setRateLimit(limit);
  }

  /** Ends every request, watch and connection. Informers on this client stop. */
  close(): Promise<void> {
    return this.#requester.close();
  }

  /** @internal Aborts when the client is closed. */
  get closed(): AbortSignal {
    return this.#requester.closed;
  }

  /** @internal The same object for all the clients that `withLogger` makes from one. */
  get connection(): Requester {
    return this.#requester;
  }

  /** @internal */
  get impersonates(): boolean {
    return this.#config.impersonate !== undefined;
  }

  /** @internal */
  reader<T extends KubeObject>(
    resource: Resource,
    shape: Shape,
    encoding?: Encoding,
    hooks: CacheHooks = {},
  ): Reader<T> {
    return new Reader<T>(this.#requester, resource, shape, encoding, hooks);
  }

  /** The same client with another logger. The two share their connections and rate limit, and closing one closes both. */
  withLogger(logger: Logger): Kube {
    this.#requester.warnings.offerLogger(logger);
    return new Kube(this.#config, { fieldManager: this.fieldManager, clock: this.clock, logger }, this.#requester);
  }

  #json<T>(call: Call, options: O.RequestOptions): Promise<T> {
    return this.#requester.call(call, options, readJson<T>);
  }

  #managed<T extends O.WriteOptions>(options: T): T {
    return { ...options, fieldManager: options.fieldManager ?? this.fieldManager };
  }
}
