// Turns the events of a controller's caches into causes for its keys.
import { keyOf } from '../api/key.ts';
import type { KubeObject } from '../api/object.ts';
import type { Handlers } from '../cache/types.ts';
import { KinformError, toError } from '../core/errors.ts';
import type { Definition, Trigger } from './definition.ts';
import type { Departures } from './departures.ts';
import type { Cause } from './scheduler.ts';
import type { ReconcileReason } from './types.ts';

export interface TriggerSink {
  note(key: string, cause: Cause): void;
  readonly departures: Departures;
  report(error: Error): void;
}

/** Returns a function that unsubscribes. */
export function subscribe(definition: Definition, trigger: Trigger, sink: TriggerSink): () => void {
  const { cache, role, when, keysOf } = trigger;
  const { kind } = cache.resource;
  /** A user's function that throws on one state does not keep another from being heard. */
  const safely = <R>(what: string, object: KubeObject, fallback: R, call: () => R): R => {
    try {
      return call();
    } catch (cause) {
      const message = `the ${what} of the controller "${definition.name}" failed on ${kind} ${keyOf(object)}`;
      sink.report(new KinformError(`${message}: ${toError(cause).message}`, { cause }));
      return fallback;
    }
  };
  const note = (type: ReconcileReason['type'], object: KubeObject, before = object): void => {
    const states = before === object ? [object] : [before, object];
    const keys = states.flatMap((state) => safely('mapping function', state, [], () => keysOf(state)));
    if (keys.length === 0) return;
    const reason = { type, kind, key: keyOf(object) };
    const specChanged = before.metadata.generation !== object.metadata.generation;
    const replay = type === 'initial' || type === 'resync';
    const cause = replay
      ? { reason, priority: 'low' as const }
      : { reason, object, specChanged, isPrimary: role === 'primary' };
    for (const key of new Set(keys)) sink.note(key, cause);
  };
  const handlers: Required<Handlers<KubeObject>> = {
    onAdd: (object, { initial }) => note(initial ? 'initial' : 'created', object),
    onUpdate: (before, after, { resync }) => {
      if (resync) note('resync', after);
      else if (!when || safely('predicate', after, true, () => when(before, after))) note('updated', after, before);
    },
    onDelete: (object) => {
      if (role === 'primary') sink.departures.deleted(object);
      note('deleted', object);
    },
  };
  const { filter } = definition;
  if (role !== 'primary' || !filter) return cache.subscribe(handlers);

  // The filter works as a selector does: an object that starts to pass it is added, and one that stops is deleted.
  const members = new Set<string>();
  const change = (object: KubeObject, before: KubeObject | undefined, initial: boolean, resync: boolean): void => {
    const key = keyOf(object);
    const was = members.has(key);
    const is = safely<boolean | undefined>('filter', object, undefined, () => filter(object));
    if (is ?? was) {
      members.add(key);
      if (was && before) handlers.onUpdate(before, object, { resync });
      else handlers.onAdd(object, { initial });
    } else if (was && before) {
      members.delete(key);
      sink.departures.filteredOut(before);
      note('deleted', object);
    } else if (is === false && sink.departures.seenOutside(object, before)) {
      note(initial ? 'initial' : 'updated', object);
    }
  };
  return cache.subscribe({
    onAdd: (object, { initial }) => change(object, undefined, initial, false),
    onUpdate: (before, after, { resync }) => change(after, before, false, resync),
    onDelete: (object) => void (members.delete(keyOf(object)) && handlers.onDelete(object)),
  });
}
