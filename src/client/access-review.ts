// Asks the server what the client's user may do, in about one request for each namespace and not one for each verb too.

import { inParallel } from '../core/parallel.ts';
import { review } from './calls.ts';
import type { Kube } from './client.ts';
import type { Access, RequestOptions } from './options.ts';

/** Reviews skip the client's rate limit, which the caches are about to need, so this bounds them. */
const AT_ONCE = 16;
/** A request with one of these verbs names no object, unless a field selector or a body does. */
const NAMELESS_VERBS = ['list', 'watch', 'deletecollection'];

interface Rules {
  readonly resourceRules?: readonly Rule[] | null;
  /** An authorizer other than RBAC, such as a cloud's webhook, cannot list what it allows. */
  readonly incomplete: boolean;
}

type Rule = Partial<Record<'verbs' | 'apiGroups' | 'resources' | 'resourceNames', readonly string[]>>;

export interface Question extends Access {
  /** Its requests carry no name, so a rule with `resourceNames` cannot allow them. */
  readonly nameless?: boolean | undefined;
}

/** Those that are not allowed. Where the names to be written are not known yet, a rule for any one name is enough. */
export async function denied<Q extends Question>(
  kube: Kube,
  accesses: readonly Q[],
  given: RequestOptions,
): Promise<Q[]> {
  const options = { ...given, throttle: false };
  const can = once(
    (access: Access) => kube.can(access, options),
    (access) => review(access).body as string,
  );
  const rulesIn = once(
    (namespace: string): Promise<Rules> =>
      kube
        .request<{ status: Rules }>({
          ...options,
          path: '/apis/authorization.k8s.io/v1/selfsubjectrulesreviews',
          body: { spec: { namespace } },
        })
        .then(
          ({ status }) => status,
          () => ({ incomplete: true }),
        ),
    String,
  );
  const isAllowed = async (access: Access): Promise<boolean> => {
    if (await can({ ...access, namespace: undefined })) return true;
    const { resourceRules, incomplete } = await rulesIn(access.namespace ?? kube.namespace);
    const rule = resourceRules?.find((candidate) => allows(candidate, access));
    if (access.namespace) return rule !== undefined || (incomplete && can(access));
    // A namespace's rules include those of its Roles, which grant nothing beyond it.
    const [name] = rule?.resourceNames ?? [];
    return name !== undefined && !access.name && can({ ...access, name });
  };
  // Each worker takes whole namespaces, or all would wait for the rules of the same one.
  const byNamespace = new Map<string | undefined, Access[]>();
  for (const access of accesses)
    if (!byNamespace.get(access.namespace)?.push(access)) byNamespace.set(access.namespace, [access]);
  const allowed = new Set<Access>();
  await inParallel([...byNamespace.values()], AT_ONCE, async (group) => {
    for (const access of group) if (await isAllowed(access)) allowed.add(access);
  });
  return accesses.filter((access) => !allowed.has(access));
}

export function resourceName({ resource, subresource }: Access): string {
  return subresource ? `${resource.plural}/${subresource}` : resource.plural;
}

function allows({ verbs, apiGroups, resources, resourceNames }: Rule, access: Question): boolean {
  const { verb, resource, subresource, name } = access;
  const has = (list: readonly string[] | undefined, ...values: string[]): boolean =>
    ['*', ...values].some((value) => list?.includes(value));
  const named =
    !resourceNames?.length ||
    (name ? resourceNames.includes(name) : !(access.nameless || NAMELESS_VERBS.includes(verb)));
  const names = subresource ? [resourceName(access), `*/${subresource}`] : [resourceName(access)];
  return named && has(verbs, verb) && has(apiGroups, resource.group) && has(resources, ...names);
}

function once<In, Out>(ask: (input: In) => Promise<Out>, idOf: (input: In) => string): (input: In) => Promise<Out> {
  const answers = new Map<string, Promise<Out>>();
  return (input) => {
    const id = idOf(input);
    const answer = answers.get(id) ?? ask(input);
    answers.set(id, answer);
    return answer;
  };
}
