import type { KubeObject } from '../../api/object.ts';
import { InformerFactory } from '../../cache/factory.ts';
import { withName } from '../../client/paths.ts';
import { TimeoutError } from '../../core/errors.ts';
import { parseObject } from '../claim/arguments.ts';
import { meets } from '../condition.ts';
import type { ConnectionFlags, ScopeFlags } from '../flags.ts';
import { note, print } from '../output.ts';
import { inNamespace, inSession, refOf, typedName } from '../session.ts';
import type { Goal } from './goal.ts';

interface WaitFlags extends ConnectionFlags, ScopeFlags {
  readonly for: Goal;
  readonly timeout?: number;
}

/** How long the single look of `--timeout 0` may take. */
const LOOK_MS = 30_000;

export async function wait(first: string, second: string | undefined, flags: WaitFlags): Promise<void> {
  const { type, name } = parseObject(first, second);
  const goal = flags.for;
  const once = flags.timeout === 0;
  const aim = typeof goal === 'string' ? `be ${goal}d` : `have ${goal.type}=${goal.status}`;
  const doing = `waiting for ${type}/${name} to ${aim}`;
  await inSession(flags, { type, timeoutMs: once ? LOOK_MS : flags.timeout, doing }, async (session) => {
    const { kube, resource, signal } = session;
    const ref = refOf(session, name, flags);
    const factory = new InformerFactory(kube, {
      namespaces: ref.namespace ? [ref.namespace] : undefined,
      fieldSelector: withName(undefined, name),
    });
    const informer = factory.informer(resource);
    informer.onFreshness(({ state, reason, error }) =>
      session.trouble(error || state === 'stale' ? reason : undefined),
    );
    await factory.start({ signal, timeoutMs: Infinity });
    const found = informer.get(ref);
    const reached = (object: KubeObject | undefined): boolean => {
      // A namesake that takes the object's place, even unseen during an outage, means that it was deleted.
      if (goal === 'delete') return !object || object.metadata.uid !== found?.metadata.uid;
      return object !== undefined && (goal === 'create' || meets(object, goal));
    };
    if (goal === 'delete' && !found) note(`there is no ${typedName(resource, name)}${inNamespace(ref.namespace)}`);
    if (!reached(found)) {
      if (once) throw new TimeoutError(`still ${doing}`);
      note(`${doing}${inNamespace(ref.namespace)}${found ? '' : '; it does not exist yet'}`);
      await informer.waitFor(ref, reached, { signal });
    }
    print(`${typedName(resource, name)} ${typeof goal === 'string' ? `${goal}d` : 'condition met'}`);
  });
}
