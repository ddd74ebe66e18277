import type { Resource } from '../../api/resource.ts';
import { TimeoutError, UsageError } from '../../core/errors.ts';
import { ExitCode, ExitError } from '../exit.ts';
import { type ConnectionFlags, namespacesOf, type ScopeFlags } from '../flags.ts';
import { note } from '../output.ts';
import { inNamespace, inSession, refOf, type Session, typedName } from '../session.ts';
import { describeGoal, type Goal } from './goal.ts';
import { Progress } from './progress.ts';
import { describeTargets, parseTargets, type SelectionFlags, type Target } from './targets.ts';
import { type Awaited, follow, select } from './watches.ts';

interface WaitFlags extends ConnectionFlags, ScopeFlags, SelectionFlags {
  readonly for: Goal;
  readonly timeout?: number;
}

/** How long the single look of `--timeout 0` may take. */
const LOOK_MS = 30_000;

const NO_ANSWER = 'without an answer from the API server, the present state is not known';

export async function wait(words: readonly string[], flags: WaitFlags): Promise<void> {
  const targets = parseTargets(words, flags);
  const [first] = targets as [Target];
  const single = targets.length === 1 && first.name !== undefined;
  const doing = `waiting for ${describeTargets(targets, flags)} to ${describeGoal(flags.for)}`;
  const timeoutMs = flags.timeout === 0 ? LOOK_MS : flags.timeout;
  let progress: Progress | undefined;
  // A server that hangs causes no error before a short timeout, so the first answer is tracked apart from outages.
  let answered = false;
  let outage = false;

  const work = async (session: Session): Promise<void> => {
    const resources = await resolveTypes(session, targets);
    const namespaces = namespacesOf(flags, session.kube);
    const namespaced = [...resources.values()].some((resource) => resource.namespaced);
    const where = inNamespace(namespaced && namespaces?.length === 1 ? namespaces[0] : undefined);
    const announce = (detail: string): void => {
      answered = true;
      if (flags.timeout === 0) throw new TimeoutError(`still ${doing}`);
      note(`${doing}${where}${detail}`);
    };

    const objects = first.name
      ? namedObjects(session, targets, resources, flags)
      : await select(session, {
          ...flags,
          resources: [...new Set(resources.values())],
          namespaces,
          onNone: flags.for === 'create' ? () => announce('; nothing matches yet') : undefined,
        });
    if (objects.length === 0) {
      const none = `there are no ${describeTargets(targets, flags)}${where}`;
      if (flags.for !== 'delete') throw new ExitError(none, ExitCode.failed);
      return note(none);
    }

    const open = new Progress(flags.for, objects, { showNamespaces: namespaces?.length !== 1 });
    progress = open;
    await awaitAll(session, open, flags, (absent) =>
      announce(single ? (absent ? '; it does not exist yet' : '') : `; ${open.describe()}`),
    );
  };

  try {
    await inSession(flags, { type: first.type, timeoutMs, doing }, (session) => {
      const trouble = (reason: string | undefined): void => {
        // The watches that stop after the deadline report no trouble, though the outage goes on.
        if (!session.signal.aborted) outage = reason !== undefined;
        session.trouble(reason);
      };
      return work({ ...session, trouble });
    });
  } catch (error) {
    if (!(error instanceof TimeoutError)) throw error;
    const details = [error.message, !single && progress?.describe(), (outage || !answered) && NO_ANSWER];
    throw new TimeoutError(details.filter(Boolean).join('; '), { cause: error });
  }
}

/** Calls `announce` before it waits, if it has to, and says whether any object is absent. */
async function awaitAll(
  session: Session,
  progress: Progress,
  flags: WaitFlags,
  announce: (absent: boolean) => void,
): Promise<void> {
  for (const object of progress.left) if (object.selected) progress.observe(object, object.selected);
  if (progress.left.length === 0) return;
  const informers = await follow(session, progress.left, flags);
  for (const [object, informer] of informers) progress.observe(object, informer.get(object.ref));
  const open = [...informers].filter(([object]) => progress.awaits(object));
  if (open.length === 0) return;
  announce(open.some(([{ ref }, informer]) => !informer.get(ref)));
  const { signal } = session;
  await Promise.all(
    open.map(([object, informer]) =>
      informer.waitFor(object.ref, (current) => progress.observe(object, current), { signal }),
    ),
  );
}

/** The resource of each type as it was typed. Two spellings of one type get the same object. */
async function resolveTypes(session: Session, targets: readonly Target[]): Promise<Map<string, Resource>> {
  const resources = new Map<string, Resource>();
  for (const type of new Set(targets.map((target) => target.type))) {
    // The session has resolved the first.
    const resource = resources.size === 0 ? session.resource : await session.resolve(type);
    const same = ({ apiVersion, plural }: Resource): boolean =>
      apiVersion === resource.apiVersion && plural === resource.plural;
    resources.set(type, [...resources.values()].find(same) ?? resource);
  }
  return resources;
}

function namedObjects(
  session: Session,
  targets: readonly Target[],
  resources: ReadonlyMap<string, Resource>,
  flags: ScopeFlags,
): Awaited[] {
  const objects = new Map<string, Awaited>();
  for (const { type, name = '' } of targets) {
    const resource = resources.get(type) as Resource;
    if (flags.allNamespaces && resource.namespaced) {
      throw new UsageError(`${typedName(resource, name)} is in one namespace: give -n in place of -A`);
    }
    objects.set(typedName(resource, name), { resource, ref: refOf({ ...session, resource }, name, flags) });
  }
  return [...objects.values()];
}
