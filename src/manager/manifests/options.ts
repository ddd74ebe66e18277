import type { Container } from '../../api/generated/core.ts';
import type { ObjectMeta } from '../../api/generated/meta.ts';
import type { DefinedResource } from '../../crd/define.ts';

/** The options of `manager.manifests`. */
export interface ManifestOptions {
  /** The name of the Deployment, its service account, its roles and its disruption budget. */
  readonly name: string;
  /** Where the operator runs. It must exist when the manifests are applied. */
  readonly namespace: string;
  readonly image: string;
  /** Default: 2, or 1 for a manager that has leader's work and neither `leaderElection` nor `sharding`. */
  readonly replicas?: number | undefined;
  /** The CRDs to ship, each in all its versions. Default: the defined resources that the manager reconciles, owns, reviews or converts. */
  readonly crds?: readonly DefinedResource[] | undefined;
  /** More for the operator's container. `env` is added to, and the others replace the defaults. */
  readonly container?:
    | Pick<Container, 'command' | 'args' | 'env' | 'envFrom' | 'resources' | 'imagePullPolicy'>
    | undefined;
}

/** An object to apply. */
export interface Manifest {
  readonly apiVersion: string;
  readonly kind: string;
  readonly metadata: ObjectMeta & { readonly name: string };
  readonly [field: string]: unknown;
}
