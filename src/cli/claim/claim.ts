import { keyOf } from '../../api/key.ts';
import type { KubeObject } from '../../api/object.ts';
import { qualifiedName } from '../../api/resource.ts';
import type { Claim } from '../../claim/held-claim.ts';
import { Pool } from '../../claim/pool.ts';
import { TimeoutError } from '../../core/errors.ts';
import { meets, type WantedCondition } from '../condition.ts';
import { ExitCode, ExitError } from '../exit.ts';
import { type ConnectionFlags, namespacesOf, type ScopeFlags, type SelectorFlags } from '../flags.ts';
import { print } from '../output.ts';
import { inNamespace, inSession, typedName } from '../session.ts';
import type { Ownership } from './arguments.ts';

interface ClaimFlags extends ConnectionFlags, ScopeFlags, SelectorFlags {
  readonly label: Ownership;
  readonly wait?: number;
  readonly for?: WantedCondition;
  readonly timeout: number;
  readonly output?: 'name' | 'json';
}

export async function claim(type: string, flags: ClaimFlags): Promise<void> {
  const { selector, fieldSelector, for: condition, wait: waitMs = 0 } = flags;
  const { label, owner } = flags.label;
  const timeoutMs = flags.timeout ? waitMs + flags.timeout : undefined;
  await inSession(flags, { type, timeoutMs, doing: `claiming from ${type}` }, async (session) => {
    const { kube, resource, signal } = session;
    const namespaces = resource.namespaced ? namespacesOf(flags, kube) : undefined;
    const eligible = condition && ((object: KubeObject): boolean => meets(object, condition));
    const pool = new Pool(kube, resource, { namespace: namespaces, selector, fieldSelector, label, eligible });
    pool.informer.onFreshness(({ error }) => session.trouble(error?.message));
    try {
      await pool.start({ signal, timeoutMs: Infinity });
      const taken = await take(pool, owner, waitMs, signal);
      const only = namespaces?.length === 1 ? namespaces[0] : undefined;
      if (!taken) {
        const which = `${qualifiedName(resource)}${selector ? ` with ${selector}` : ''}`;
        const where = inNamespace(only);
        const meeting = condition ? ` and has ${condition.type}=${condition.status}` : '';
        throw new ExitError(
          `nothing is free${meeting} among ${pool.informer.size} ${which}${where}`,
          ExitCode.unavailable,
        );
      }
      const { object } = taken;
      if (flags.output === 'json') print(JSON.stringify(object));
      else if (flags.output === 'name') print(typedName(resource, object.metadata.name));
      else print(only ? object.metadata.name : keyOf(object));
    } finally {
      await pool.stop();
    }
  });
}

async function take(
  pool: Pool<KubeObject>,
  owner: string,
  waitMs: number,
  signal: AbortSignal,
): Promise<Claim<KubeObject> | undefined> {
  try {
    if (waitMs > 0) return await pool.claim(owner, { signal, timeoutMs: waitMs });
  } catch (error) {
    if (signal.aborted || !(error instanceof TimeoutError)) throw error;
  }
  // However short the wait, "nothing is free" is the server's word.
  return pool.tryClaim(owner, { signal, timeoutMs: Infinity });
}
