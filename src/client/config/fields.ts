import { resolve } from 'node:path';
import { ConfigError } from '../../core/errors.ts';

/** A mapping from an untrusted document, read by type. Errors name the place and the key, never the value. */
export class Fields {
  /** Such as `user "ci" in the kubeconfig "/etc/kube"`. */
  readonly subject: string;
  readonly #values: Readonly<Record<string, unknown>>;
  readonly #directory: string;

  /** Relative paths start from `directory`. */
  constructor(values: unknown, subject: string, directory = '.') {
    if (values != null && (typeof values !== 'object' || Array.isArray(values))) {
      throw new ConfigError(`${subject} must be a mapping of keys to values`);
    }
    this.subject = subject;
    this.#values = (values ?? {}) as Record<string, unknown>;
    this.#directory = directory;
  }

  error(problem: string): ConfigError {
    return new ConfigError(`${this.subject}: ${problem}`);
  }

  keys(): string[] {
    return Object.keys(this.#values);
  }

  /** As in Go, null and the empty string mean absent. */
  raw(key: string): unknown {
    const value = Object.hasOwn(this.#values, key) ? this.#values[key] : undefined;
    return value === null || value === '' ? undefined : value;
  }

  text(key: string): string | undefined {
    const value = this.raw(key);
    if (value === undefined || typeof value === 'string') return value;
    throw this.error(`"${key}" must be text; put it in quotes`);
  }

  required(key: string): string {
    const value = this.text(key);
    if (value === undefined) throw this.error(`"${key}" is missing`);
    return value;
  }

  flag(key: string): boolean {
    const value = this.raw(key) ?? false;
    if (typeof value === 'boolean') return value;
    throw this.error(`"${key}" must be true or false, without quotes`);
  }

  path(key: string): string | undefined {
    const value = this.text(key);
    return value && resolve(this.#directory, value);
  }

  texts(key: string): string[] {
    return this.list(key).map((item) => {
      if (item === null || typeof item === 'string') return item ?? '';
      throw this.error(`each item of "${key}" must be text; put it in quotes`);
    });
  }

  /** The mapping under `key`; empty if there is none. */
  child(key: string, subject = `"${key}" of ${this.subject}`): Fields {
    return new Fields(this.raw(key), subject, this.#directory);
  }

  children(key: string): Fields[] {
    return this.list(key).map(
      (item, index) => new Fields(item, `item ${index + 1} of "${key}" of ${this.subject}`, this.#directory),
    );
  }

  list(key: string): readonly unknown[] {
    const value = this.raw(key) ?? [];
    if (Array.isArray(value)) return value;
    throw this.error(`"${key}" must be a list`);
  }
}
