import { type Command, Option } from 'commander';
import type { ValueKind } from './values.ts';

interface Flag<T> {
  readonly kind: ValueKind<Exclude<T, undefined>>;
  /** The default, as a user would type it. */
  readonly fallback: string | undefined;
  readonly help: string;
}

/** The values of a group's flags, by name. */
export type Values<Group> = Group extends FlagGroup<infer V> ? V : never;

export function flag<T>(kind: ValueKind<T>, fallback: string, help: string): Flag<T>;
export function flag<T>(kind: ValueKind<T>, fallback: undefined, help: string): Flag<T | undefined>;
export function flag(kind: ValueKind<unknown>, fallback: string | undefined, help: string): Flag<unknown> {
  return { kind, fallback, help };
}

/** Flags spelled `--PREFIX-NAME`, declared once for the parser, the help and the types. */
export class FlagGroup<V> {
  readonly prefix: string;
  readonly #flags: readonly [name: string, flag: Flag<unknown>][];

  constructor(prefix: string, flags: { readonly [Name in keyof V]: Flag<V[Name]> }) {
    this.prefix = prefix;
    this.#flags = Object.entries(flags);
  }

  addTo(command: Command): void {
    for (const [name, { kind, fallback, help }] of this.#flags) {
      const option = new Option(
        `--${this.prefix}-${name} ${kind.placeholder}`,
        fallback ? `${help} (default: ${fallback})` : help,
      ).argParser(kind.parse);
      command.addOption(option.optional ? option.preset('true') : option);
    }
  }

  read(command: Command): V {
    const values = this.#flags.map(([name, { kind, fallback }]) => [
      name,
      this.#given(command, name) ?? (fallback === undefined ? undefined : kind.parse(fallback)),
    ]);
    return Object.fromEntries(values) as V;
  }

  /** Whether the command line has any flag of this group. */
  isUsed(command: Command): boolean {
    return this.#flags.some(([name]) => this.#given(command, name) !== undefined);
  }

  #given(command: Command, name: string): unknown {
    return command.getOptionValue(new Option(`--${this.prefix}-${name}`).attributeName());
  }
}
