// Uses the types and a value of each entry point. It is compiled both as ESM and as CommonJS.
import assert from 'node:assert/strict';
import { type Informer, InformerFactory, type Kube, Pod } from 'kinform';
import { Aggregator } from 'kinform/protect';
import { startControlPlane } from 'kinform/testing';

export function nodesOf(kube: Kube): (string | undefined)[] {
  const pods = new InformerFactory(kube).informer(Pod, { select: ['spec.nodeName'] });
  // @ts-expect-error: a field that was not selected is not in the type
  pods.list().map((pod) => pod.status);
  return pods.list().map((pod) => pod.spec?.nodeName);
}
export type Pods = Informer<Pod>;
for (const value of [InformerFactory, Aggregator, startControlPlane]) assert.equal(typeof value, 'function');
