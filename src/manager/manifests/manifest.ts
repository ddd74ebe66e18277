import type { Draft, KubeObject } from '../../api/object.ts';
import type { Resource } from '../../api/resource.ts';
import type { Manifest } from './options.ts';

/** Checks `object` against its kind's type, and gives it that kind. */
export function manifest<T extends KubeObject>({ apiVersion, kind }: Resource<T>, object: NoInfer<Draft<T>>): Manifest {
  return { apiVersion, kind, ...object } as Manifest;
}

/** The label on every object, by which the Service, the Deployment and the budget select the operator's pods. */
export function labelsOf(name: string): Record<string, string> {
  return { 'app.kubernetes.io/name': name };
}

/** The name of the user's cert-manager Certificate, and of the Secret that it fills. */
export function certificateNameOf(webhooksName: string): string {
  return `${webhooksName}-webhook-tls`;
}
