import { describe, expect, it } from 'vitest';
import { Deployment, parseSelector } from '../../index.ts';
import type { PodProtector } from '../model/protector.ts';
import { protectorName, sourceLabels } from './names.ts';
import { nextStep, type Workload, warningOf } from './plan.ts';
import { type AnyWorkloadKind, deployments, statefulSets } from './workloads.ts';

const FINALIZER = 'podseidon.kubewharf.io/generator';
const DELETED = { deletionTimestamp: '2025-01-01T00:00:00Z' };
const selector = { matchLabels: { app: 'web' } };
const policy = { selector: parseSelector('protect=true'), protectNonZero: false };

function workload(metadata = {}, spec = {}, kind: AnyWorkloadKind = deployments): Workload {
  const identity = { namespace: 'shop', name: 'web', uid: 'w', resourceVersion: '1' };
  const object = {
    metadata: { ...identity, labels: { protect: 'true' }, finalizers: [FINALIZER], ...metadata },
    spec: { replicas: 8, selector, ...spec },
  };
  return { kind, object };
}

function draftOf(source: Workload) {
  const step = nextStep({ workload: source, protector: undefined }, policy);
  if (step?.action !== 'create') throw new Error(`expected a create, not ${step?.action}`);
  return step.draft;
}

function protector(metadata = {}, spec = {}): PodProtector {
  const draft = draftOf(workload());
  return {
    metadata: { ...draft.metadata, name: 'deployment-web', uid: 'p', resourceVersion: '2', ...metadata },
    spec: { ...draft.spec, ...spec },
  };
}

const handMade = () => protector({ labels: {}, finalizers: [], ownerReferences: [] }, { minAvailable: 1 });

describe('minAvailable', () => {
  it.each([
    [8, undefined, 6],
    [10, undefined, 7],
    [1, undefined, 0],
    [0, undefined, 0],
    [10, 0, 10],
    [10, '0%', 10],
    [10, 3, 7],
    [10, '1%', 9],
    [100, '7%', 93],
    [10, '100%', 0],
    [2, 5, 0],
  ])('of a Deployment of %d with maxUnavailable %s is %d', (replicas, maxUnavailable, expected) => {
    const { spec } = draftOf(workload({}, { replicas, strategy: { rollingUpdate: { maxUnavailable } } }));
    expect(spec.minAvailable).toBe(expected);
  });

  it.each([
    [5, undefined, 4],
    [1, undefined, 0],
    [0, undefined, 0],
    [5, 2, 3],
    [5, '30%', 3],
    [5, '0%', 4],
  ])('of a StatefulSet of %d with maxUnavailable %s is %d', (replicas, maxUnavailable, expected) => {
    const source = workload({}, { replicas, updateStrategy: { rollingUpdate: { maxUnavailable } } }, statefulSets);
    expect(draftOf(source).spec.minAvailable).toBe(expected);
  });

  it('is never guessed from a malformed workload', () => {
    expect(() => draftOf(workload({}, { strategy: { rollingUpdate: { maxUnavailable: 'half' } } }))).toThrow('"half"');
    expect(() => draftOf(workload({}, { selector: undefined }))).toThrow('shop/web has no pod selector');
  });
});

describe('the next step', () => {
  it.each([
    ['a new workload', workload({ finalizers: [] }), undefined, 'hold-workload'],
    ['a held workload', workload(), undefined, 'create'],
    ['a settled pair', workload(), protector(), undefined],
    ['a scaled workload', workload({}, { replicas: 4 }), protector(), 'sync'],
    ['a protector that lost its labels', workload(), protector({ labels: {} }), 'sync'],
    ['a protector that lost its finalizer', workload(), protector({ finalizers: [] }), 'sync'],
    ['a deleted protector', workload(), protector(DELETED), undefined],
    ['a deleted protector that others hold', workload(), protector({ ...DELETED, finalizers: ['a/b'] }), undefined],
    ['a workload made again', workload({ uid: 'new' }), protector(DELETED), 'sync'],
    ['a vanished workload', undefined, protector(DELETED), undefined],
    ['an unselected workload', workload({ labels: {}, finalizers: [] }), undefined, undefined],
    ['a deselected workload', workload({ labels: {} }), protector(), 'release-protector'],
    ['a deleted workload', workload(DELETED), protector(), 'release-protector'],
    ['a released protector', workload(DELETED), protector({ finalizers: [] }), 'delete'],
    ['a removed protector', workload(DELETED), undefined, 'release-workload'],
    [
      'a protector left to others',
      workload(DELETED),
      protector({ ...DELETED, finalizers: ['a/b'] }),
      'release-workload',
    ],
    ['a hand-made protector', workload({ finalizers: [] }), handMade(), undefined],
    ['a hand-made protector of a deleted workload', workload(DELETED), handMade(), 'release-workload'],
  ])('for %s', (_, workload, protector, action) => {
    expect(nextStep({ workload, protector }, policy)?.action).toBe(action);
  });

  it.each([
    [workload(DELETED), protector(), undefined],
    [workload(DELETED), undefined, 'create'],
    [workload({ ...DELETED, finalizers: ['a/b'] }), undefined, undefined],
    [workload(DELETED, { replicas: 0 }), protector(), 'release-protector'],
    [workload({ ...DELETED, labels: {} }), protector(), 'release-protector'],
  ])('under protectNonZero, case %#', (workload, protector, action) => {
    expect(nextStep({ workload, protector }, { ...policy, protectNonZero: true })?.action).toBe(action);
  });

  it("keeps others' finalizers and owners", () => {
    const other = { apiVersion: 'v1', kind: 'ConfigMap', name: 'c', uid: 'c' };
    const edited = protector({ finalizers: ['a/b'], ownerReferences: [other] });
    expect(nextStep({ workload: workload(), protector: edited }, policy)).toMatchObject({
      patch: [
        { path: '/metadata/ownerReferences', value: [other, { uid: 'w', controller: true }] },
        { path: '/metadata/finalizers', value: ['a/b', FINALIZER] },
      ],
    });
  });
});

it.each([
  [workload(), protector(), undefined],
  [undefined, handMade(), undefined],
  [undefined, protector(), 'WorkloadVanished'],
  [workload(), handMade(), 'ProtectorNameTaken'],
  [workload({ labels: {} }), handMade(), undefined],
  [workload({}, { strategy: { type: 'Recreate' } }), protector(), 'ProtectionConflict'],
  [workload({}, { strategy: { type: 'Recreate' }, replicas: 1 }), protector(), undefined],
  [workload({}, { strategy: { rollingUpdate: { maxUnavailable: 0 } } }), protector(), 'ProtectionConflict'],
  [workload({}, { strategy: { rollingUpdate: { maxUnavailable: '0%' } } }), protector(), 'ProtectionConflict'],
  [workload({}, { strategy: { rollingUpdate: { maxUnavailable: '1%' } } }), protector(), undefined],
  [workload({}, { strategy: { rollingUpdate: { maxUnavailable: 0 } }, replicas: 0 }), protector(), undefined],
])('warns, case %#', (workload, protector, reason) => {
  expect(warningOf({ workload, protector }, policy)?.reason).toBe(reason);
});

it('keeps long names valid and apart', () => {
  const [a, b] = ['a', 'b'].map((end) => `${'x.'.repeat(126)}${end}`) as [string, string];
  expect(protectorName(Deployment, a)).toMatch(/^deployment-(x\.)+x-[0-9a-f]{12}$/);
  expect(protectorName(Deployment, a).length).toBeLessThanOrEqual(253);
  expect(protectorName(Deployment, a)).not.toBe(protectorName(Deployment, b));
  expect(sourceLabels(Deployment, a)['podseidon.kubewharf.io/source-name']).toMatch(/^x[-.\w]{0,61}\w$/);
});
