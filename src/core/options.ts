import { ConfigError, UsageError } from './errors.ts';

/** Refuses an option that is not in `known`: a misspelt `dryRun` or `namespace` would do harm without a word. */
export function checkKnown(what: string, options: object, known: readonly string[]): void {
  if (typeof options !== 'object' || options === null) {
    throw new UsageError(`${what} takes an object with any of ${known.join(', ')}`);
  }
  const unknown = Object.keys(options).find((name) => !known.includes(name));
  if (unknown !== undefined) {
    throw new UsageError(`${what} has no option ${JSON.stringify(unknown)}; it has ${known.join(', ')}`);
  }
  const { signal } = options as { readonly signal?: Partial<AbortSignal> };
  if (signal && typeof signal.addEventListener !== 'function') {
    throw new UsageError(`the signal of ${what} must be an AbortSignal, such as an AbortController's \`signal\``);
  }
}

export function checkFunction<F>(where: string, value: F): F {
  if (typeof value === 'function') return value;
  throw new UsageError(`${where} needs a function, not ${typeof value}`);
}

export function checkOneOf<const T extends string>(what: string, value: string, allowed: readonly T[]): T {
  if (allowed.includes(value as T)) return value as T;
  throw new UsageError(`${what} is one of ${allowed.join(', ')}, not ${JSON.stringify(value)}`);
}

/** Errors quote the path of a file, so a key or a token that is given in its place must stop here. */
export function checkPath(role: string, path: string): void {
  if (/[\n\0]|-----BEGIN|LS0tLS1CRUdJTi|"kind"\s*:|eyJ[\w-]+\.eyJ/.test(path)) {
    throw new ConfigError(`${role} must be the path of a file, but it looks like the content of one`);
  }
}
