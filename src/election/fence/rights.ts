// A write can carry a user extra only by impersonation, so a fenced client impersonates itself.
import { ServiceAccount, ValidatingAdmissionPolicy, ValidatingAdmissionPolicyBinding } from '../../api/builtins.ts';
import type { ResourceDefinition } from '../../api/resource.ts';
import type { Kube } from '../../client/client.ts';
import { type CurrentUser, currentUser } from '../../client/current-user.ts';
import type { RequestOptions } from '../../client/options.ts';
import type { Lack } from '../../client/rbac-manifest.ts';
import { UsageError } from '../../core/errors.ts';
import type { LeaseName } from '../options.ts';
import { policyName, TERM_EXTRA } from './policy.ts';

const SERVICE_ACCOUNT = /^system:serviceaccount:([^:]+):([^:]+)$/;

/** The client's user, with the groups that it must name to keep them. The server adds the others by itself. */
export async function userToImpersonate(kube: Kube, options: RequestOptions): Promise<CurrentUser> {
  if (kube.impersonates) {
    throw new UsageError(
      'the fence impersonates the client itself, so it cannot use a client that impersonates another user',
    );
  }
  const { username, groups = [] } = await currentUser(kube, options);
  const namespace = SERVICE_ACCOUNT.exec(username)?.[1];
  const added = [
    'system:authenticated',
    ...(namespace ? ['system:serviceaccounts', `system:serviceaccounts:${namespace}`] : []),
  ];
  if (groups.every((group) => added.includes(group))) return { username };
  // Once one group is named, the server no longer adds those of a service account.
  return { username, groups: groups.filter((group) => group !== 'system:authenticated') };
}

/** What `user` needs, beyond the rights of an election, to name its term and to check the policy. */
export function fenceRights(lease: LeaseName, { username, groups = [] }: CurrentUser): Lack[] {
  const [, namespace, name] = SERVICE_ACCOUNT.exec(username) ?? [];
  const impersonated = [
    name ? { resource: ServiceAccount, namespace, name } : { resource: subject('', 'users'), name: username },
    ...groups.map((group) => ({ resource: subject('', 'groups'), name: group })),
    { resource: subject('authentication.k8s.io', 'userextras'), subresource: TERM_EXTRA, nameless: true },
  ];
  const read = [ValidatingAdmissionPolicy, ValidatingAdmissionPolicyBinding];
  return [
    ...impersonated.map((access) => ({ ...access, verb: 'impersonate', optional: false })),
    ...read.map((resource) => ({ resource, name: policyName(lease), verb: 'get', optional: false })),
  ];
}

/** A resource that only RBAC knows, and no server serves. */
function subject(group: string, plural: string): ResourceDefinition {
  return { group, version: 'v1', kind: plural, plural, namespaced: false };
}
