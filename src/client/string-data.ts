import type { Resource } from '../api/resource.ts';
import { UsageError } from '../core/errors.ts';

/**
 * For a Secret, `object` with its `stringData` moved into `data`. The server makes that move only after it has
 * recorded who owns each field, so a key that a later apply left out of `stringData` would never be removed.
 */
export function withoutStringData<T extends object>({ group, plural }: Resource, object: T): T {
  if (group !== '' || plural !== 'secrets' || !(object as { stringData?: object })?.stringData) return object;
  const { stringData, data, ...rest } = object as { stringData: object; data?: object };
  const given = Object.entries(JSON.parse(JSON.stringify(stringData)));
  const encoded = given.map(([key, text]) => {
    if (typeof (text ?? '') === 'string') return [key, Buffer.from((text ?? '') as string).toString('base64')];
    throw new UsageError(`cannot write stringData[${JSON.stringify(key)}]: it must be a string`);
  });
  return { ...rest, data: { ...data, ...Object.fromEntries(encoded) } } as T;
}
