// Turns the events of a controller's caches into causes for its keys.
import { keyOf } from '../api/key.ts';
import type { KubeObject } from '../api/object.ts';
import type { Handlers } from '../cache/types.ts';
import { KinformError, toError } from '../core/errors.ts';
import type { Cache } from './caches.ts';
import type { Predicate } from './predicates.ts';
import type { TriggerSink, TriggerSource } from './source.ts';
import type { Cause } from './transition.ts';
import type { ReconcileReason } from './types.ts';

export interface InformerTrigger {
  readonly cache: Pick<Cache, 'resource' | 'subscribe' | 'replay'>;
  readonly keysOf: (object: KubeObject) => readonly string[];
  /** Undefined lets every update through. */
  readonly when: Predicate | undefined;
  /** Whether the objects are the reconciled ones themselves. */
  readonly isPrimary?: boolean;
  readonly filter?: ((object: KubeObject) => boolean) | undefined;
}

export function informerSource(trigger: InformerTrigger): TriggerSource {
  const { cache } = trigger;
  return {
    start(sink: TriggerSink): () => void {
      const unsubscribe = cache.subscribe(handlersOf(trigger, sink));
      const unlisten = sink.onGain((gained) => cache.replay(handlersOf(trigger, gained)));
      return () => {
        unsubscribe();
        unlisten();
      };
    },
  };
}

export function causeOf(type: ReconcileReason['type'], kind: string, object: KubeObject, before: KubeObject): Cause {
  const specChanged = before.metadata.generation !== object.metadata.generation;
  return { reason: { type, kind, key: keyOf(object) }, uid: object.metadata.uid, specChanged };
}

/** A user's function that throws on one state does not keep another from being heard. */
export function safely<R>(
  sink: Pick<TriggerSink, 'controller' | 'report'>,
  what: string,
  kind: string,
  object: KubeObject,
  fallback: R,
  call: () => R,
): R {
  try {
    return call();
  } catch (cause) {
    const message = `the ${what} of the controller "${sink.controller}" failed on ${kind} ${keyOf(object)}`;
    sink.report(new KinformError(`${message}: ${toError(cause).message}`, { cause }));
    return fallback;
  }
}

function handlersOf(trigger: InformerTrigger, sink: TriggerSink): Handlers<KubeObject> {
  const { cache, keysOf, when, isPrimary = false, filter } = trigger;
  const { kind } = cache.resource;
  const note = (type: ReconcileReason['type'], object: KubeObject, before = object): void => {
    const states = before === object ? [object] : [before, object];
    const keys = states.flatMap((state) => safely(sink, 'mapping function', kind, state, [], () => keysOf(state)));
    if (keys.length === 0) return;
    const replay = type === 'initial' || type === 'resync';
    const seen = causeOf(type, kind, object, before);
    const cause = replay ? { reason: seen.reason, priority: 'low' as const } : { ...seen, isPrimary };
    for (const key of new Set(keys)) sink.note(key, cause, replay ? undefined : object);
  };
  const handlers: Required<Handlers<KubeObject>> = {
    onAdd: (object, { initial }) => note(initial ? 'initial' : 'created', object),
    onUpdate: (before, after, { resync }) => {
      if (resync) note('resync', after);
      else if (!when || safely(sink, 'predicate', kind, after, true, () => when(before, after)))
        note('updated', after, before);
    },
    onDelete: (object) => {
      if (isPrimary) sink.departures.deleted(object);
      note('deleted', object);
    },
  };
  if (!filter) return handlers;

  // The filter works as a selector does: an object that starts to pass it is added, and one that stops is deleted.
  const members = new Set<string>();
  const change = (object: KubeObject, before: KubeObject | undefined, initial: boolean, resync: boolean): void => {
    const key = keyOf(object);
    const was = members.has(key);
    const is = safely<boolean | undefined>(sink, 'filter', kind, object, undefined, () => filter(object));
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
  return {
    onAdd: (object, { initial }) => change(object, undefined, initial, false),
    onUpdate: (before, after, { resync }) => change(after, before, false, resync),
    onDelete: (object) => void (members.delete(keyOf(object)) && handlers.onDelete(object)),
  };
}
