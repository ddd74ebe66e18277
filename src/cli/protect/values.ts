import { InvalidArgumentError } from 'commander';
import { formatSelector } from '../../labels/index.ts';
import { parseDuration } from '../flags.ts';

/** How one kind of flag value is written and read. `parse` gets the value so far when a flag is repeated. */
export interface ValueKind<T> {
  /** In commander's notation; square brackets make the value optional. */
  readonly placeholder: string;
  parse(text: string, earlier?: T): T;
}

export const text: ValueKind<string> = { placeholder: '<text>', parse: (value) => value };

export const path: ValueKind<string> = { ...text, placeholder: '<path>' };

export const duration: ValueKind<number> = { placeholder: '<duration>', parse: parseDuration };

export const positiveDuration: ValueKind<number> = {
  ...duration,
  parse: (value) => parseDuration(value) || refuse('It must be longer than 0.'),
};

/** Takes what Go's ParseBool takes. */
export const boolean: ValueKind<boolean> = {
  placeholder: '[boolean]',
  parse(value: string): boolean {
    if (/^(1|t|T|true|True|TRUE)$/.test(value)) return true;
    return /^(0|f|F|false|False|FALSE)$/.test(value) ? false : refuse('Write true or false.');
  },
};

export function integer(least: number, most: number = 2 ** 31 - 1): ValueKind<number> {
  return {
    placeholder: '<integer>',
    parse: (value) =>
      /^\d+$/.test(value) && Number(value) >= least && Number(value) <= most
        ? Number(value)
        : refuse(`Write a whole number from ${least} to ${most}.`),
  };
}

export function decimal(least: number): ValueKind<number> {
  return {
    placeholder: '<number>',
    parse(value: string): number {
      const number = /^-?[\d.]+(e[-+]?\d+)?$/i.test(value) ? Number(value) : Number.NaN;
      if (!Number.isFinite(number)) refuse('Write a number, such as 0.5.');
      return number >= least ? number : refuse(`It must be at least ${least}.`);
    },
  };
}

export function choice<const T extends string>(...choices: T[]): ValueKind<T> {
  return {
    placeholder: `<${choices.join('|')}>`,
    parse: (value) => choices.find((known) => known === value) ?? refuse(`Write one of ${choices.join(', ')}.`),
  };
}

export function matching(placeholder: string, pattern: RegExp, advice: string): ValueKind<string> {
  return { placeholder, parse: (value) => (pattern.test(value) ? value : refuse(advice)) };
}

export const selector: ValueKind<string> = {
  placeholder: '<selector>',
  parse(value: string): string {
    try {
      return formatSelector(value);
    } catch (error) {
      return refuse((error as Error).message);
    }
  },
};

export const list: ValueKind<readonly string[]> = {
  placeholder: '<a,b>',
  parse: (value, earlier = []) => [...earlier, ...value.split(',').map((item) => item.trim())].filter(Boolean),
};

export const pairs: ValueKind<ReadonlyMap<string, string>> = {
  placeholder: '<key=value,...>',
  parse(value: string, earlier?: ReadonlyMap<string, string>): ReadonlyMap<string, string> {
    const entries = new Map(earlier);
    for (const pair of list.parse(value)) {
      const equals = pair.indexOf('=');
      if (equals < 1) refuse('Write key=value pairs, separated by commas.');
      entries.set(pair.slice(0, equals), pair.slice(equals + 1));
    }
    return entries;
  },
};

function refuse(advice: string): never {
  throw new InvalidArgumentError(advice);
}
