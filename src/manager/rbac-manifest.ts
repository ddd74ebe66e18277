import { createHash } from 'node:crypto';
import { type Question, resourceName } from '../client/access-review.ts';

export interface Lack extends Question {
  readonly optional: boolean;
}

const RBAC = 'rbac.authorization.k8s.io';
/** kubectl reads YAML 1.1, where a bare `no` is not a namespace's name. */
const YAML_1_1 = { compat: 'yaml-1.1' } as const;

/** A Role for each namespace, a ClusterRole for the rest, and their bindings if the user's name is known. */
export async function manifestFor(lacks: readonly Lack[], user: string | undefined): Promise<string> {
  const { Document } = await import('yaml');
  const documents: string[] = [];
  for (const [namespace, here] of groups(lacks, (lack) => lack.namespace)) {
    const kind = namespace ? 'Role' : 'ClusterRole';
    const alike = [
      ...groups(here, (lack) =>
        JSON.stringify([lack.resource.group, resourceName(lack), lack.name, lack.optional]),
      ).values(),
    ];
    const rules = alike.map((same) => ({
      apiGroups: [same[0].resource.group],
      resources: [resourceName(same[0])],
      ...(same[0].name && { resourceNames: [same[0].name] }),
      verbs: same.map(({ verb }) => verb),
    }));
    // Named by its content, so that applying a later one takes away nothing that an earlier one gave.
    const name = `kinform-${createHash('sha256')
      .update(JSON.stringify([user, rules]))
      .digest('hex')
      .slice(0, 8)}`;
    const head = { apiVersion: `${RBAC}/v1`, kind, metadata: { name, namespace } };
    const role = new Document({ ...head, rules: [] }, YAML_1_1);
    const nodes = rules.map((rule, index) => {
      const node = role.createNode(rule, { flow: true });
      if (alike[index]?.[0].optional) node.comment = ' if the reconciler uses it';
      return node;
    });
    role.set('rules', nodes);
    documents.push(role.toString({ lineWidth: 0 }));
    if (!user) continue;
    const binding = {
      roleRef: { apiGroup: RBAC, kind, name },
      subjects: [{ apiGroup: RBAC, kind: 'User', name: user }],
    };
    documents.push(String(new Document({ ...head, kind: `${kind}Binding`, ...binding }, YAML_1_1)));
  }
  return documents.join('---\n');
}

function groups<K>(lacks: readonly Lack[], keyOf: (lack: Lack) => K): Map<K, [Lack, ...Lack[]]> {
  const grouped = new Map<K, [Lack, ...Lack[]]>();
  for (const lack of lacks) {
    const key = keyOf(lack);
    if (!grouped.get(key)?.push(lack)) grouped.set(key, [lack]);
  }
  return grouped;
}
