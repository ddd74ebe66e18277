import { randomBytes } from 'node:crypto';
import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { type Draft, type Kube, Namespace, type Pod } from 'kinform';
import { attachControlPlane, type ControlPlaneHandle } from 'kinform/testing';
import { inject } from 'vitest';

let shared: Promise<ControlPlaneHandle> | undefined;

export async function detachSharedPlane(): Promise<void> {
  await (await shared)?.stop();
  shared = undefined;
}

/**
 * The one control plane of the whole run, with the controller manager and the kubelet stand-in.
 * The clients and proxies made from it are closed after the test file.
 */
export function sharedPlane(): Promise<ControlPlaneHandle> {
  shared ??= attachControlPlane(inject('plane'));
  return shared;
}

/** The same control plane, for a module that several test files import: it outlives each of them. */
export function lastingPlane(): Promise<ControlPlaneHandle> {
  return attachControlPlane(inject('plane'));
}

export function uniqueName(prefix = 'test'): string {
  return `${prefix}-${randomBytes(4).toString('hex')}`;
}

/** Creates a namespace that no other test uses, and returns its name. */
export async function freshNamespace(kube: Kube, prefix?: string): Promise<string> {
  return (await kube.create(Namespace, { metadata: { name: uniqueName(prefix) } })).metadata.name;
}

interface PodOptions {
  labels?: Record<string, string>;
  annotations?: Record<string, string>;
  nodeName?: string;
  /** Keep the kubelet stand-in away, so that only the test changes the pod. */
  inert?: boolean;
}

export function podDraft(namespace: string, name: string, options: PodOptions = {}): Draft<Pod> {
  const { labels, nodeName, inert } = options;
  const annotations = inert ? { ...options.annotations, 'kinform.test/kubelet': 'ignore' } : options.annotations;
  return {
    metadata: { namespace, name, labels, annotations },
    spec: { nodeName, containers: [{ name: 'app', image: 'example.invalid/app:1' }] },
  };
}

/** The path of third-party test data, which is not in the repository, or undefined where it is absent. */
export function sharedData(...names: string[]): string | undefined {
  const path = join(process.env.KINFORM_SHARED_DATA ?? join(import.meta.dirname, '../../../shared/data'), ...names);
  if (existsSync(path)) return path;
  if (process.env.KINFORM_REQUIRE_SHARED === '1') throw new Error(`${path} is required but absent`);
  return undefined;
}
