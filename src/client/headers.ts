import { validateHeaderValue } from 'node:http';
import { ConfigError } from '../core/errors.ts';
import type { Impersonation } from './config/config.ts';

type Headers = Record<string, string | readonly string[]>;

/** A header's value as UTF-8 bytes. A refusal names the header and never the value, which may be a credential. */
export function headerValue(name: string, text: string): string {
  const value = Buffer.from(text).toString('latin1');
  try {
    validateHeaderValue(name, value);
  } catch {
    throw new ConfigError(`the value for the ${name} header holds a line break or another control character`);
  }
  return value;
}

/** The headers that every request of a client carries. */
export function identityHeaders(fieldManager: string, impersonate: Impersonation | undefined): Headers {
  return { 'user-agent': headerValue('user-agent', fieldManager), ...impersonationHeaders(impersonate) };
}

export function impersonationHeaders(impersonate: Impersonation | undefined): Headers {
  const headers: Headers = {};
  const add = (name: string, values: readonly (string | undefined)[] = []): void => {
    const present = values.filter((value) => value !== undefined);
    if (present.length > 0) headers[name] = present.map((value) => headerValue(name, value));
  };
  add('impersonate-user', [impersonate?.username]);
  add('impersonate-uid', [impersonate?.uid || undefined]);
  add('impersonate-group', impersonate?.groups);
  for (const [key, values] of Object.entries(impersonate?.extra ?? {})) {
    const escaped = encodeURIComponent(key).replaceAll('(', '%28').replaceAll(')', '%29');
    add(`impersonate-extra-${escaped.toLowerCase()}`, values);
  }
  return headers;
}
