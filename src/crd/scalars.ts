// Strings and numbers, written so that the server decides as the schema does.
import type { Flat } from './flatten.ts';
import { goPattern } from './go-pattern.ts';
import type { JsonSchema } from './json-schema.ts';
import type { Place } from './place.ts';
import { type Props, pick, withChecks } from './props.ts';

/** The formats that every supported server checks. It ignores others, and ignores the dashes in a name. */
const SERVER_FORMATS = new Set(
  `bsonobjectid uri email hostname ipv4 ipv6 cidr mac uuid uuid3 uuid4 uuid5 isbn isbn10 isbn13 creditcard ssn hexcolor
   rgbcolor byte password date duration datetime`.split(/\s+/),
);

export function stringSchema({ keywords, patterns }: Flat, at: Place): Props {
  const { format } = keywords;
  const known = format !== undefined && SERVER_FORMATS.has(format.replaceAll('-', ''));
  if (format !== undefined && !known) at.lose(`the format ${format}, which the server ignores`);
  const checks = patterns.flatMap((pattern) => {
    const translation = goPattern(pattern);
    if ('pattern' in translation) return [translation];
    at.lose(`a pattern with ${translation.obstacle}, which the server's regular expressions lack`);
    return [];
  });
  const own = pick(keywords, ['minLength', 'maxLength', 'enum', ...(known ? ['format'] : [])]);
  return withChecks({ type: 'string', ...own }, ...checks);
}

export function numberSchema({ keywords, types, divisors }: Flat, at: Place): Props {
  // The server cuts the fraction off a divisor when the value is whole.
  const whole = divisors.filter(Number.isSafeInteger).map(Math.abs);
  if (whole.length < divisors.length) at.lose('a multiple of a fraction, which the server computes differently');
  const values = keywords.enum as readonly number[] | undefined;
  const integer = types?.[0] === 'integer' || whole.length > 0 || (values?.every(Number.isSafeInteger) ?? false);
  return withChecks(
    {
      type: integer ? 'integer' : 'number',
      ...(/^int(32|64)$/.test(keywords.format ?? '') && integer && pick(keywords, ['format'])),
    },
    ...bound('minimum', keywords, integer, at),
    ...bound('maximum', keywords, integer, at),
    ...whole.map((multipleOf) => ({ multipleOf })),
    ...(values ? [integer ? { enum: values } : amongNumbers(values)] : []),
  );
}

/** The server converts a value to the type of each member of an `enum`, so 1.5 would pass for 1. A range is exact. */
export function amongNumbers(values: readonly number[]): Props {
  const checks = values.map((value) =>
    Number.isInteger(value) ? { minimum: value, maximum: value } : { enum: [value] },
  );
  return checks.length === 1 ? { ...checks[0] } : { anyOf: checks };
}

/** The server compares a whole value with a bound that it has first converted to an int64. */
function bound(side: 'minimum' | 'maximum', keywords: JsonSchema, integer: boolean, at: Place): Props[] {
  const flag = side === 'minimum' ? 'exclusiveMinimum' : 'exclusiveMaximum';
  const inward = side === 'minimum' ? 1 : -1;
  const [closed, open] = [keywords[side], keywords[flag]];
  const exclusive = open !== undefined && (closed === undefined || (open - closed) * inward >= 0);
  const limit = exclusive ? open : closed;
  if (limit === undefined || limit === -inward * Number.MAX_VALUE) return [];
  if (!(Math.abs(limit) < 2 ** 63)) {
    at.lose(`a ${side} that does not fit 64 bits`);
    return [];
  }
  if (Number.isInteger(limit)) return [{ [side]: limit, ...(exclusive && { [flag]: true }) }];
  if (integer) return [{ [side]: inward * Math.ceil(inward * limit) + 0 }];
  const cut = Math.trunc(limit) + 0;
  const wronglyIn = [...(exclusive ? [limit] : []), ...((cut - limit) * inward < 0 ? [cut] : [])];
  return [{ [side]: limit }, ...(wronglyIn.length > 0 ? [{ not: amongNumbers(wronglyIn) }] : [])];
}
