import { UsageError } from '../../core/errors.ts';
import { listOf } from '../../core/text.ts';
import type { SelectorFlags } from '../flags.ts';

/** The most objects that one line of a message names. */
export const MAX_LISTED = 20;

export interface SelectionFlags extends SelectorFlags {
  readonly all?: boolean;
}

/** One object, or without a name the objects of a type that the flags select. */
export interface Target {
  readonly type: string;
  readonly name?: string;
}

/** Reads `TYPE/NAME…`, `TYPE NAME…`, or a `TYPE` with a selection. In the last two, commas join several types. */
export function parseTargets(words: readonly string[], flags: SelectionFlags): Target[] {
  const [first = '', ...names] = words;
  const selecting = Boolean(flags.all || flags.selector || flags.fieldSelector);
  const named = names.length > 0 || first.includes('/');
  if (named && selecting) throw new UsageError('give names, or else -l, --field-selector or --all, but not both');
  const targets = named || selecting ? readTargets(words) : undefined;
  if (targets) return targets;
  throw new UsageError(
    `name an object, such as pod/web-0, or a type with -l, --field-selector or --all, not ${JSON.stringify(first)}`,
  );
}

/** Reads the same words, whatever the flags. Undefined if there are no names, and a type is empty. */
export function readTargets(words: readonly string[]): Target[] | undefined {
  const [first = '', ...names] = words;
  const types = first.split(',');
  if (names.length === 0 && !first.includes('/'))
    return types.includes('') ? undefined : types.map((type) => ({ type }));
  const texts = first.includes('/') ? words : types.flatMap((type) => names.map((name) => `${type}/${name}`));
  return texts.map((text) => {
    const [, type, name] = /^([^/,]+)\/([^/]+)$/.exec(text) ?? [];
    if (type && name) return { type, name };
    throw new UsageError(`name objects as in "pod/a pod/b" or "pods a b", not ${JSON.stringify(text)}`);
  });
}

/** The targets as the user wrote them. */
export function describeTargets(targets: readonly Target[], { selector, fieldSelector }: SelectorFlags): string {
  const matching = [selector, fieldSelector].filter(Boolean).join(' and ');
  const names = targets.map(({ type, name }) => (name ? `${type}/${name}` : type));
  return `${listOf(names, MAX_LISTED)}${matching && ` with ${matching}`}`;
}
