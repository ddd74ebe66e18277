import type { Fields } from './wire.ts';

interface Visit {
  readonly value: Fields;
  readonly like: Fields | undefined;
  readonly parent: Visit | undefined;
  readonly key: string | number;
  same: boolean;
}

/**
 * Deeply freezes freshly parsed JSON, with each part that equals the same part of the frozen `like` replaced by it.
 * It does not recurse, because a custom resource may be nested deeper than the stack allows.
 */
export function share(parsed: unknown, like: unknown): unknown {
  if (!isObject(parsed)) return parsed;
  const visits = [visitOf(parsed, like, undefined, '')];
  for (const visit of visits) {
    const { value } = visit;
    const keys = Array.isArray(value) ? undefined : Object.keys(value);
    const count = (keys ?? (value as unknown as unknown[])).length;
    visit.same &&= count === (keys ? countKeys(visit.like as Fields) : visit.like?.length);
    for (let index = 0; index < count; index++) {
      const key = keys ? (keys[index] as string) : index;
      const item = value[key];
      const held = visit.like !== undefined && Object.hasOwn(visit.like, key) ? visit.like[key] : undefined;
      if (isObject(item)) visits.push(visitOf(item, held, visit, key));
      else if (!Object.is(item, held)) visit.same = false;
      else if (typeof held === 'string') value[key] = held;
    }
  }
  // Children follow their parents, so this settles them first.
  for (;;) {
    const { value, like: held, parent, key, same } = visits.pop() as Visit;
    if (!parent) return same ? held : Object.freeze(value);
    if (same) parent.value[key] = held;
    else {
      Object.freeze(value);
      parent.same = false;
    }
  }
}

export function countKeys(object: Fields): number {
  return Object.keys(object).length;
}

function visitOf(value: Fields, like: unknown, parent: Visit | undefined, key: string | number): Visit {
  const same = isObject(like) && Array.isArray(like) === Array.isArray(value);
  return { value, like: same ? like : undefined, parent, key, same };
}

function isObject(value: unknown): value is Fields {
  return typeof value === 'object' && value !== null;
}
