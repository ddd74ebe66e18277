import type { Kube } from './client.ts';
import type { RequestOptions } from './options.ts';

export interface CurrentUser {
  readonly username: string;
  readonly groups?: readonly string[] | undefined;
}

/** Who the server takes this client for. Before Kubernetes 1.28 it rejects with a NotFoundError. */
export async function currentUser(kube: Kube, options: RequestOptions): Promise<CurrentUser> {
  const body = { apiVersion: 'authentication.k8s.io/v1', kind: 'SelfSubjectReview' };
  const path = `/apis/${body.apiVersion}/selfsubjectreviews`;
  return (await kube.request<{ status: { userInfo: CurrentUser } }>({ ...options, path, body })).status.userInfo;
}
