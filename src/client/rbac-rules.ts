// Turns permissions into the rules of a Role.
import type { PolicyRule } from '../api/generated/rbac.ts';
import { type Question, resourceName } from './access-review.ts';

export const RBAC = 'rbac.authorization.k8s.io';

/** Permissions with the same subject differ only in verb and namespace, and can share a rule. */
export function ruleSubject(question: Question): string {
  return JSON.stringify([question.resource.group, resourceName(question), question.name]);
}

export function ruleOf(alike: readonly [Question, ...Question[]]): PolicyRule {
  const [first] = alike;
  return {
    apiGroups: [first.resource.group],
    resources: [resourceName(first)],
    ...(first.name && { resourceNames: [first.name] }),
    verbs: alike.map(({ verb }) => verb),
  };
}
