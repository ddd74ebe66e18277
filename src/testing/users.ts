import { ClusterRole, ClusterRoleBinding, Role, RoleBinding, SubjectAccessReview } from '../api/builtins.ts';
import type { Kube } from '../client/client.ts';
import { until } from '../core/until.ts';
import type { Endpoint } from './access.ts';
import type { Abortable } from './options.ts';

/** An RBAC rule, as in a Role. */
export type Rule = NonNullable<ClusterRole['rules']>[number];

export interface GrantOptions extends Abortable {
  /** Where the rules apply. Default: in the whole cluster. */
  readonly namespace?: string | undefined;
}

export interface UserOptions extends GrantOptions {
  /** Default: none, so the user may do only what everyone may. */
  readonly rules?: readonly Rule[] | undefined;
  readonly groups?: readonly string[] | undefined;
}

/** A user of a control plane, who signs in with a client certificate. */
export interface User extends Endpoint {
  readonly name: string;
  /** Adds rules, and resolves once the server enforces them, with a function that takes them back. */
  grant(rules: readonly Rule[], options?: GrantOptions): Promise<() => Promise<void>>;
}

const RBAC = 'rbac.authorization.k8s.io';

export async function grant(
  admin: Kube,
  user: string,
  rules: readonly Rule[],
  namespace: string | undefined,
  signal: AbortSignal,
): Promise<() => Promise<void>> {
  const name = `kinform-${crypto.randomUUID()}`;
  const metadata = { name, namespace };
  const [roles, bindings] = namespace ? [Role, RoleBinding] : [ClusterRole, ClusterRoleBinding];
  // The binding also names a witness who has no other rights, and the role gives a right that any role can give.
  // So one question shows whether the authorizer has seen both, whatever the rules are and the user already has.
  const marker = { apiGroups: ['kinform.test'], resources: [name], verbs: ['use'] };
  const resourceAttributes = { group: 'kinform.test', resource: name, verb: 'use', namespace };
  const inForce = async (signal: AbortSignal): Promise<boolean> => {
    const review = { metadata: {}, spec: { user: name, resourceAttributes } };
    return (await admin.create(SubjectAccessReview, review, { signal })).status?.allowed === true;
  };
  await admin.create(roles as typeof Role, { metadata, rules: [...rules, marker] }, { signal });
  const roleRef = { apiGroup: RBAC, kind: roles.kind, name };
  const subjects = [user, name].map((name) => ({ apiGroup: RBAC, kind: 'User', name }));
  await admin.create(bindings as typeof RoleBinding, { metadata, roleRef, subjects }, { signal });
  await until(`the rights of ${JSON.stringify(user)}`, () => inForce(signal), signal);
  return async () => {
    await admin.delete(bindings as typeof RoleBinding, metadata);
    await admin.delete(roles as typeof Role, metadata);
    await until(
      `the rights of ${JSON.stringify(user)} to end`,
      async () => !(await inForce(admin.closed)),
      admin.closed,
    );
  };
}
