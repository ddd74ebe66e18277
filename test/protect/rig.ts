import { writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { ApiError, type Clock, Event, type Kube, Namespace, Pod, ValidatingWebhookConfiguration } from 'kinform';
import {
  Aggregator,
  type AggregatorOptions,
  PodProtector,
  type PodProtectorSpec,
  Webhook,
  type WebhookOptions,
} from 'kinform/protect';
import type { ControlPlaneHandle, Fault, Rule } from 'kinform/testing';
import { expect, type TestContext, vi } from 'vitest';
import { httpsOptions, registerWebhook } from '../../scripts/local-webhook.ts';
import { Relay } from '../../scripts/relay.ts';
import { systemClock } from '../../src/core/clock.ts';
import { podDraft, sharedPlane, uniqueName } from '../support/plane.ts';

export const P = 'podseidon.kubewharf.io';
const UNLIMITED = { rateLimit: { qps: 10_000, burst: 10_000 } };

/** A watch that is accepted and brings nothing. */
export const SILENT_WATCH: Fault = {
  match: ({ watch, query }) => watch && !query.sendInitialEvents,
  respond: { status: 200, body: '', keepOpen: true },
};

export const eventually = <T>(check: () => T | Promise<T>) => vi.waitFor(check, { timeout: 60_000, interval: 40 });

export const skewed = (ms: number): Clock => ({ ...systemClock, now: () => Date.now() + ms });

/** A clock that runs in real time, and that a test can move on. Timers do not notice. */
export function jumpingClock(wallTime = Date.now()) {
  const offset = wallTime - Date.now();
  let jumped = 0;
  return {
    ...systemClock,
    now: () => Date.now() + offset + jumped,
    monotonic: () => systemClock.monotonic() + jumped,
    jump(ms: number) {
      jumped += ms;
    },
  };
}

/** A logger that keeps its lines. */
export function recordingLogger() {
  const lines: { level: string; message: string; [field: string]: unknown }[] = [];
  const at = (level: string) => (fields: object, message: string) => void lines.push({ ...fields, level, message });
  const logger = { debug: at('debug'), info: at('info'), warn: at('warn'), error: at('error') };
  const complaints = () => lines.filter(({ level }) => level === 'warn' || level === 'error');
  return { logger, lines, complaints };
}

/** The HTTP status with which a request ends. */
export const codeOf = (request: Promise<unknown>) =>
  request.then(
    () => 200,
    (error) => (error instanceof ApiError ? error.code : Promise.reject(error)),
  );

export function tally<T>(items: T[]) {
  const counts: Record<string, number> = {};
  for (const item of items) counts[String(item)] = (counts[String(item)] ?? 0) + 1;
  return counts;
}

export async function certificateFiles(plane: ControlPlaneHandle, stem = join(plane.dir, uniqueName('webhook'))) {
  const { cert, key } = await plane.servingCertificate();
  const files = { certFile: `${stem}.crt`, keyFile: `${stem}.key` };
  await Promise.all([writeFile(files.certFile, cert), writeFile(files.keyFile, key)]);
  return files;
}

interface PodOptions {
  labels?: Record<string, string>;
  annotations?: Record<string, string>;
  inert?: boolean;
  nodeName?: string;
}

/** One cluster, and a test's namespace in it. All that it starts ends with the test. */
export class Site {
  plane!: ControlPlaneHandle;
  kube!: Kube;
  namespace!: string;
  #context!: TestContext;

  static async open(context: TestContext, plane?: ControlPlaneHandle, namespace = uniqueName('protect')) {
    const site = new Site();
    site.#context = context;
    site.namespace = namespace;
    site.plane = plane ?? (await sharedPlane());
    site.kube = await site.connect();
    await site.kube.create(Namespace, { metadata: { name: namespace } });
    return site;
  }

  /** The same namespace in another cluster. */
  twin(plane: ControlPlaneHandle) {
    return plane === this.plane ? this : Site.open(this.#context, plane, this.namespace);
  }

  ref(name: string) {
    return { namespace: this.namespace, name };
  }

  async connect(server?: string) {
    const kube = await this.plane.connect({ ...UNLIMITED, server });
    this.#context.onTestFinished(() => kube.close());
    return kube;
  }

  async proxy() {
    const proxy = await this.plane.proxy();
    this.#context.onTestFinished(() => proxy.stop());
    return { proxy, kube: await proxy.connect(UNLIMITED) };
  }

  /** A client that has only these rights, in the whole cluster. It logs to `log`. */
  async limited(rules: Rule[]) {
    const user = await this.plane.addUser(uniqueName('user'), { rules });
    const log = recordingLogger();
    const kube = await user.connect({ ...UNLIMITED, logger: log.logger });
    this.#context.onTestFinished(() => kube.close());
    return { user, kube, log };
  }

  async relay(...targets: number[]) {
    const relay = await Relay.to(...targets);
    this.#context.onTestFinished(() => relay.stop());
    return relay;
  }

  /** A client whose answers pass through a relay. */
  async lagging() {
    const relay = await this.relay(Number(new URL(this.plane.url).port));
    return { relay, kube: await this.connect(relay.url) };
  }

  // Pods

  addPod(name: string, { labels = { app: 'web' }, ...options }: PodOptions = {}) {
    return this.kube.create(Pod, podDraft(this.namespace, name, { labels, nodeName: 'node-1', ...options }));
  }

  /** Creates `web-0` and so on, and resolves once they are ready. */
  async addReadyPods(count: number, options: PodOptions = {}, prefix = 'web') {
    const add = async (_: unknown, index: number) => {
      await this.addPod(`${prefix}-${index}`, { ...options, inert: true });
      await this.markReady(`${prefix}-${index}`);
    };
    await Promise.all(Array.from({ length: count }, add));
  }

  markReady(name: string, since = new Date()) {
    const conditions = [{ type: 'Ready', status: 'True', lastTransitionTime: since.toISOString() }] as const;
    return this.kube.patch(
      Pod,
      this.ref(name),
      { status: { phase: 'Running', conditions } },
      { subresource: 'status' },
    );
  }

  /** Ends a pod as the pod garbage collector does, which leaves its Ready condition as it is. */
  finish(name: string, phase: 'Failed' | 'Succeeded' = 'Failed') {
    return this.kube.patch(Pod, this.ref(name), { status: { phase } }, { subresource: 'status' });
  }

  /** The names of the pods that are not terminating. */
  async live() {
    const { items } = await this.kube.list(Pod, { namespace: this.namespace, metadataOnly: true });
    return items.filter(({ metadata }) => !metadata.deletionTimestamp).map(({ metadata }) => metadata.name);
  }

  remove(name: string) {
    return codeOf(this.kube.delete(Pod, this.ref(name), { retry: false }));
  }

  /** Deletes all the pods at once, or the last few, and counts the answers by status. */
  async storm(limit = Infinity) {
    return tally(await Promise.all((await this.live()).slice(-limit).map((name) => this.remove(name))));
  }

  // Protectors

  protect(minAvailable: number, spec: Partial<PodProtectorSpec> = {}, name = 'web') {
    return this.kube.create(PodProtector, {
      metadata: this.ref(name),
      spec: { minAvailable, minReadySeconds: 0, selector: { matchLabels: { app: 'web' } }, ...spec },
    });
  }

  protector(name = 'web') {
    return this.kube.get(PodProtector, this.ref(name));
  }

  /** The Events about the namespace's protectors. */
  async events() {
    const fieldSelector = 'involvedObject.kind=PodProtector';
    return (await this.kube.list(Event, { namespace: this.namespace, fieldSelector })).items;
  }

  async numbers(name = 'web') {
    const summary = (await this.protector(name)).status?.summary;
    const available = summary?.aggregatedAvailableReplicas;
    return { available, reserved: summary && Number(available) - summary.estimatedAvailableReplicas };
  }

  /** Waits until the protector's status shows these numbers. */
  counted(available: number, reserved = 0, name = 'web') {
    return eventually(async () => expect(await this.numbers(name)).toEqual({ available, reserved }));
  }

  // Components, for which this is the core cluster

  aggregator(options: Partial<AggregatorOptions> = {}) {
    const scope = { protectorNamespaces: [this.namespace], defaults: { aggregationRateMillis: 50 } };
    const aggregator = new Aggregator({ core: this.kube, ...scope, ...options });
    const controller = new AbortController();
    const running = aggregator.run({ signal: controller.signal });
    const stop = () => {
      controller.abort();
      return running;
    };
    this.#context.onTestFinished(stop);
    return Object.assign(aggregator, { stop });
  }

  async newWebhook(options: Partial<WebhookOptions> = {}) {
    const https = await httpsOptions(this.plane);
    const webhook = new Webhook({
      core: this.kube,
      workers: this.kube,
      namespaces: [this.namespace],
      https,
      ...options,
    });
    this.#context.onTestFinished(() => webhook.stop());
    return webhook;
  }

  /** Starts a webhook, and returns its port. */
  async webhook(options: Partial<WebhookOptions> = {}) {
    const webhook = await this.newWebhook(options);
    await webhook.start();
    return webhook.ports.https as number;
  }

  /** Has this cluster's API server ask the webhooks on `ports` about this namespace. */
  async register(ports: number[], { cell = 'default', ca = this.plane.ca } = {}) {
    const relay = await this.relay(...ports);
    const configuration = await registerWebhook(this.kube, { namespace: this.namespace, relay, ca, cell });
    this.#context.onTestFinished(async () => {
      await this.kube.delete(ValidatingWebhookConfiguration, configuration);
    });
    return relay;
  }
}
