// The roles that an error about missing permissions offers.

import { createHash } from 'node:crypto';
import { groupBy } from '../core/group-by.ts';
import { YAML_OPTIONS } from '../core/yaml.ts';
import type { Question } from './access-review.ts';
import { RBAC, ruleOf, ruleSubject } from './rbac-rules.ts';

export interface Lack extends Question {
  readonly optional: boolean;
}

/** A Role for each namespace, a ClusterRole for the rest, and their bindings if the user's name is known. */
export async function manifestFor(lacks: readonly Lack[], user: string | undefined): Promise<string> {
  const { Document } = await import('yaml');
  const documents: string[] = [];
  for (const [namespace, here] of groupBy(lacks, (lack) => lack.namespace)) {
    const kind = namespace ? 'Role' : 'ClusterRole';
    const alike = [...groupBy(here, (lack) => `${ruleSubject(lack)} ${lack.optional}`).values()];
    const rules = alike.map(ruleOf);
    // Named by its content, so that applying a later one takes away nothing that an earlier one gave.
    const name = `kinform-${createHash('sha256')
      .update(JSON.stringify([user, rules]))
      .digest('hex')
      .slice(0, 8)}`;
    const head = { apiVersion: `${RBAC}/v1`, kind, metadata: { name, namespace } };
    const role = new Document({ ...head, rules: [] }, YAML_OPTIONS);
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
    documents.push(String(new Document({ ...head, kind: `${kind}Binding`, ...binding }, YAML_OPTIONS)));
  }
  return documents.join('---\n');
}
