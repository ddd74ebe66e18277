// What to send, if anything, for a change of status.

import { isDeepStrictEqual } from 'node:util';
import type { Condition } from '../../api/generated/meta.ts';
import { timestamp } from '../../api/time.ts';
import { encodeBody, wellFormed } from '../../client/body.ts';
import { UsageError } from '../../core/errors.ts';
import { truncate } from '../../core/text.ts';
import type { ConditionInput } from '../types.ts';

/** The limit in the standard schema of a condition. */
const MAX_MESSAGE_LENGTH = 32_768;

export type Status = Readonly<Record<string, unknown>> & { readonly conditions?: readonly Condition[] };

export interface StatusIntent {
  readonly fields: Readonly<Record<string, unknown>>;
  readonly conditions: readonly ConditionInput[];
  /** Whether each of `fields` takes the place of the stored one, rather than being merged into it. */
  readonly replaces?: boolean | undefined;
  /** The type of a condition to remove. */
  readonly removes?: string;
  /** The generation that was reconciled. */
  readonly generation: number | undefined;
  /** Whether to set `status.observedGeneration` as well as each condition's. */
  readonly observes: boolean;
}

/** Where a resource's schema was seen to drop `observedGeneration`. Its lack there is no reason to write. */
export interface Dropped {
  status: boolean;
  conditions: boolean;
}

/** A merge patch of the status, or undefined if it would change nothing. */
export function statusPatch(
  current: Status,
  intent: StatusIntent,
  dropped: Dropped,
  wallMs: number,
): Status | undefined {
  const { generation } = intent;
  const given = asMergePatch(intent.fields) as Status;
  const fields = intent.replaces ? replacingEach(current, given) : given;
  const observed = intent.observes && generation !== undefined ? { observedGeneration: generation } : {};
  const before = current.conditions ?? [];
  const kept = before.some(({ type }) => intent.removes && type === intent.removes)
    ? before.filter(({ type }) => type !== intent.removes)
    : before;
  const merged = (observedGeneration: number | undefined): readonly Condition[] =>
    intent.conditions.reduce((all, input) => withCondition(all, input, observedGeneration, wallMs), kept);
  const changed =
    changes(current, { ...(!dropped.status && observed), ...fields }) ||
    merged(dropped.conditions ? undefined : generation) !== before;
  if (!changed) return undefined;
  const conditions = merged(generation);
  return { ...observed, ...fields, ...(conditions !== before && { conditions }) };
}

/** What the answer to `patch` shows about the schema. */
export function droppedBy(patch: Status, stored: Status, { conditions: [first] }: StatusIntent): Partial<Dropped> {
  const observed = ({ conditions }: Status): unknown =>
    conditions?.find(({ type }) => type === first?.type)?.observedGeneration;
  return {
    ...(patch.observedGeneration !== undefined && { status: stored.observedGeneration === undefined }),
    ...(observed(patch) !== undefined && { conditions: observed(stored) === undefined }),
  };
}

/** Returns `all` itself if the condition is already so. The transition time moves only with the status. */
function withCondition(
  all: readonly Condition[],
  input: ConditionInput,
  observedGeneration: number | undefined,
  wallMs: number,
): readonly Condition[] {
  const { type, reason, status: given, message: text } = input ?? {};
  const status = given === true ? 'True' : given === false ? 'False' : given;
  if (!(type && reason && ['True', 'False', 'Unknown'].includes(status) && typeof (text ?? '') === 'string')) {
    throw new UsageError(
      'cannot write status.conditions: a condition needs a type, a reason, a status of true, false or "Unknown", ' +
        'and text as its message if it has one',
    );
  }
  const message = wellFormed(truncate(text ?? '', MAX_MESSAGE_LENGTH));
  const old = all.find((condition) => condition.type === type);
  const holds = old?.status === status;
  if (holds && old.reason === reason && (old.message ?? '') === message) {
    if (observedGeneration === undefined || old.observedGeneration === observedGeneration) return all;
  }
  const lastTransitionTime = (holds && old.lastTransitionTime) || timestamp(wallMs);
  const next = { ...old, type, status, reason, message, observedGeneration, lastTransitionTime };
  return old ? all.map((condition) => (condition === old ? next : condition)) : [...all, next];
}

function isMap(value: unknown): value is Readonly<Record<string, unknown>> {
  return typeof value === 'object' && value !== null && !Array.isArray(value) && !('toJSON' in value);
}

/** `value` as it will be on the wire, with `null` for each undefined field, which JSON would leave as it was. */
function asMergePatch(value: unknown): unknown {
  if (isMap(value))
    return Object.fromEntries(Object.entries(value).map(([name, item]) => [wellFormed(name), asMergePatch(item)]));
  return JSON.parse(encodeBody(value) ?? 'null');
}

/** `patch`, with each of its maps made to remove the keys that only the current one has. */
function replacingEach(current: Status, patch: Status): Status {
  const replacing = ([name, item]: [string, unknown]): [string, unknown] => {
    const old = Object.hasOwn(current, name) ? current[name] : undefined;
    if (!(isMap(old) && isMap(item))) return [name, item];
    return [name, { ...Object.fromEntries(Object.keys(old).map((key) => [key, null])), ...replacingEach(old, item) }];
  };
  return Object.fromEntries(Object.entries(patch).map(replacing));
}

function changes(current: unknown, patch: unknown): boolean {
  if (patch === null) return current !== undefined && current !== null;
  if (!isMap(patch)) return !isDeepStrictEqual(current, patch);
  if (!isMap(current)) return true;
  return Object.entries(patch).some(([name, item]) =>
    changes(Object.hasOwn(current, name) ? current[name] : undefined, item),
  );
}
