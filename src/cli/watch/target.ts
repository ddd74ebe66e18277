import { withName } from '../../client/paths.ts';
import { UsageError } from '../../core/errors.ts';

export interface Target {
  readonly type: string;
  readonly name: string | undefined;
}

/** Reads `pods`, `pod/web-0` or `pod web-0`. */
export function parseTarget(first: string, second: string | undefined): Target {
  const text = second === undefined ? first : `${first}/${second}`;
  const [, type, name] = /^([^/,]+)(?:\/([^/]+))?$/.exec(text) ?? [];
  if (type) return { type, name };
  throw new UsageError(`name one resource or one object, such as pods or pod/web-0, not ${JSON.stringify(text)}`);
}

/** The user's field selector, narrowed to the object named, if any. */
export function fieldSelectorOf({ name }: Target, fieldSelector: string | undefined): string | undefined {
  return [name && withName(undefined, name), fieldSelector].filter(Boolean).join() || undefined;
}
