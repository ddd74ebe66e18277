import { ClusterRole, ClusterRoleBinding, Role, RoleBinding, ServiceAccount } from '../../api/builtins.ts';
import type { Question } from '../../client/access-review.ts';
import { RBAC, ruleOf, ruleSubject } from '../../client/rbac-rules.ts';
import { groupBy } from '../../core/group-by.ts';
import { manifest } from './manifest.ts';
import type { Manifest, ManifestOptions } from './options.ts';

/** The service account, a Role in each namespace where it needs something, and a ClusterRole for the rest. */
export function roleManifests(rights: readonly Question[], { name, namespace }: ManifestOptions): Manifest[] {
  const subjects = [{ kind: 'ServiceAccount', name, namespace }];
  const roles = [...groupBy(rights, (question) => question.namespace)].flatMap(([where, questions]) => {
    const [role, binding] = where
      ? [Role, RoleBinding]
      : [ClusterRole as typeof Role, ClusterRoleBinding as typeof RoleBinding];
    const metadata = { name, namespace: where };
    const rules = [...groupBy(questions, ruleSubject).values()].map(ruleOf);
    return [
      manifest(role, { metadata, rules }),
      manifest(binding, { metadata, roleRef: { apiGroup: RBAC, kind: role.kind, name }, subjects }),
    ];
  });
  return [manifest(ServiceAccount, { metadata: { name, namespace } }), ...roles];
}
