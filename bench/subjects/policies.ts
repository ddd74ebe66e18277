// A controller of policies that select pods, wired in each of the ways that a user of kinform could choose.
import { setTimeout as sleep } from 'node:timers/promises';
import {
  connect,
  type KubeObject,
  keyOf,
  type ListFilter,
  Manager,
  Pod,
  type ReconcileContext,
  resource,
  type Selector,
  SelectorIndex,
} from '../../src/index.ts';
import { heldBytes, startTiming, type Timing } from './meters.ts';
import { serve } from './serve.ts';

export interface Policy extends KubeObject {
  readonly spec: {
    readonly selector: Selector;
    /** A pod to read by name, and an owner's UID to look up in an index. */
    readonly also?: { readonly pod: string; readonly owner: string };
  };
}

/**
 * - `tracks`: `.tracks(Pod)` and `ctx.list`.
 * - `mapper`: `.watches(Pod)` with a `SelectorIndex` of the policies, and `ctx.list`.
 * - `tracksInformer`: a tracked informer, which is read directly.
 * - `readsInformer`: the same with `.reads`, so that no change to a pod runs a key.
 */
export type Wiring = 'tracks' | 'mapper' | 'tracksInformer' | 'readsInformer';

export type PolicyCommands = typeof commands;

type Reader = (policy: Policy, ctx: ReconcileContext<Policy>) => Pod[];

const Policy = resource<Policy>({
  group: 'example.com',
  version: 'v1',
  kind: 'Policy',
  plural: 'policies',
  namespaced: true,
});

/** A controller has settled once no key has run for this long. */
const QUIET_MS = 200;
const PATIENCE_MS = 60_000;
/** Longer than any row, since the stand-in server cannot resume a watch. */
const WATCH_TIMEOUT_MS = 86_400_000;

/** By key, the names of the pods that its last run read. */
const results = new Map<string, string[]>();
const runs = { all: 0, forOwnPod: 0 };
let awaited: { readonly total: number; readonly reached: () => void } | undefined;
let afterRun: (() => void) | undefined;
let stopTiming: () => Timing;
let manager: Manager;

function define(wiring: Wiring, hasIndex: boolean): void {
  const policies = manager.cache.informer(Policy);
  const controller = manager.controller(policies);
  let read: Reader = (policy, ctx) => ctx.list(Pod, filterOf(policy));
  if (wiring === 'tracks') controller.tracks(Pod);
  else if (wiring === 'mapper') {
    const selectors = new SelectorIndex<string>();
    const file = (policy: Policy): void =>
      selectors.set(keyOf(policy), policy.metadata.namespace ?? '', policy.spec.selector);
    policies.subscribe({
      onAdd: file,
      onUpdate: (_, policy) => file(policy),
      onDelete: (policy) => selectors.delete(keyOf(policy)),
    });
    controller.watches(Pod, ({ metadata }) => selectors.match(metadata.namespace ?? '', metadata.labels));
  } else {
    const pods = manager.cache.informer<Pod, string>(Pod);
    if (hasIndex) pods.addIndex('owner', ({ metadata }) => metadata.ownerReferences?.[0]?.uid);
    if (wiring === 'tracksInformer') controller.tracks(pods);
    else controller.reads(pods);
    read = (policy) => {
      const { namespace } = policy.metadata;
      const { also } = policy.spec;
      const selected = pods.list(filterOf(policy));
      return also
        ? selected.concat(pods.get({ namespace, name: also.pod }) ?? [], pods.byIndex('owner', also.owner))
        : selected;
    };
  }
  controller
    .reconcile((policy, ctx) => {
      const pods = read(policy, ctx);
      results.set(
        ctx.key,
        pods.map(({ metadata }) => metadata.name),
      );
      const [reason, another] = ctx.reasons;
      if (!another && reason?.type === 'updated' && pods.some((pod) => keyOf(pod) === reason.key)) runs.forOwnPod++;
      ran();
    })
    .onGone((_, ctx) => {
      results.delete(ctx.key);
      ran();
    });
}

function filterOf({ metadata, spec }: Policy): ListFilter {
  return { namespace: metadata.namespace, selector: spec.selector };
}

function ran(): void {
  if (++runs.all === awaited?.total) awaited.reached();
  afterRun?.();
}

/** Resolves once there have been so many runs since the start. */
function reach(total: number): Promise<void> {
  if (runs.all >= total) return Promise.resolve();
  return new Promise((resolve, reject) => {
    const timer = setTimeout(() => reject(new Error(`there were ${runs.all} runs of ${total}`)), PATIENCE_MS);
    const reached = (): void => {
      clearTimeout(timer);
      resolve();
    };
    awaited = { total, reached };
  });
}

/** How many runs there have been, and how many of them had one reason: an update to a pod that the key reads. */
async function settled(): Promise<typeof runs> {
  for (let before = -1; before !== runs.all; await sleep(QUIET_MS)) before = runs.all;
  return runs;
}

const commands = {
  /** Connects and defines the controller, but starts nothing. */
  async prepare(kubeconfig: string, wiring: Wiring, hasIndex: boolean): Promise<void> {
    manager = new Manager(await connect({ kubeconfig, watchTimeoutMs: WATCH_TIMEOUT_MS }), { preflight: false });
    define(wiring, hasIndex);
  },

  /** Times the manager from its start to the last run before it settles. */
  async start(keys: number): Promise<Timing> {
    const elapsed = startTiming();
    let last = elapsed();
    afterRun = () => {
      last = elapsed();
    };
    await Promise.race([manager.run(), reach(keys).then(settled)]);
    afterRun = undefined;
    return last;
  },

  startTiming(): void {
    stopTiming = startTiming();
  },
  stopTiming: (): Timing => stopTiming(),
  reach,
  settled,
  results: (): [key: string, pods: string[]][] => [...results],
  heldBytes,
};

serve(commands);
