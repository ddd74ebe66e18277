// Reads the body of a review. Whatever is malformed is refused with the status 400 and the path of the field.
import { LimitError } from '../core/errors.ts';
import { terminalSafe, truncate } from '../core/text.ts';
import { HttpError } from '../server/http-error.ts';

type Strings = Readonly<Record<string, string>>;

/** What every review has, whatever it asks. */
export interface Envelope {
  readonly apiVersion: string;
  readonly uid: string;
  readonly request: ReviewField;
}

/** Freezing, copying and comparing an object all recurse, and must not run out of stack. */
const MAX_NESTING = 500;
const MAX_MESSAGE_LENGTH = 4096;
const GROUPS = { AdmissionReview: 'admission.k8s.io', ConversionReview: 'apiextensions.k8s.io' };
/** The protection webhook stores names and UIDs in a list that commas separate, so they must not contain one. */
const IDENTIFIER = /^[^\s,/%\p{C}]{1,253}$/u;

export function malformed(message: string): never {
  throw new HttpError(400, 'MalformedReview', message);
}

/**
 * A part of a review, whose type is checked as it is read. A wrong type throws an HttpError with the status 400, which
 * names the field. Null reads as absent, as it does in Go.
 */
export class ReviewField {
  readonly #value: unknown;
  readonly #path: string;

  /** @internal */
  constructor(value: unknown, path: string) {
    this.#value = value ?? undefined;
    this.#path = path;
  }

  /** A member of this object. Those of an absent object are absent. */
  at(name: string): ReviewField {
    return new ReviewField(this.#record()[name], this.#path ? `${this.#path}.${name}` : name);
  }

  /** Undefined if it is absent. */
  get text(): string | undefined {
    return this.#value === undefined || typeof this.#value === 'string' ? this.#value : this.#refuse('a string');
  }

  /** A name or UID, which must be there: up to 253 characters, with no space, control character, `,`, `/` or `%`. */
  get identifier(): string {
    const { text = '' } = this;
    return IDENTIFIER.test(text) ? text : this.#refuse('a name or UID');
  }

  /** False if it is absent. */
  get flag(): boolean {
    return this.#value === undefined || typeof this.#value === 'boolean' ? !!this.#value : this.#refuse('a boolean');
  }

  /** Empty if it is absent. */
  get items(): ReviewField[] {
    const items = this.#value ?? [];
    return Array.isArray(items)
      ? items.map((item) => new ReviewField(item, `${this.#path}[]`))
      : this.#refuse('a list');
  }

  /** A map such as the labels. Empty if it is absent. */
  get strings(): Strings {
    const record = this.#record();
    const valid = Object.values(record).every((value) => typeof value === 'string');
    return valid ? (record as Strings) : this.#refuse('a map of strings');
  }

  /** Undefined if it is absent. */
  get object(): Record<string, unknown> | undefined {
    return this.#value === undefined ? undefined : this.#record();
  }

  #record(): Record<string, unknown> {
    const record = this.#value ?? {};
    const valid = typeof record === 'object' && !Array.isArray(record);
    return valid ? (record as Record<string, unknown>) : this.#refuse('an object');
  }

  #refuse(what: string): never {
    return malformed(`${this.#path || 'the body'} must be ${what}`);
  }
}

/** Throws an HttpError for anything but a review of this kind, with a request. */
export function parseEnvelope(
  body: string,
  kind: keyof typeof GROUPS,
  parse: (text: string) => unknown = JSON.parse,
): Envelope {
  const root = new ReviewField(parseJson(body, parse), '');
  const apiVersion = root.at('apiVersion').text ?? '';
  const versions = [`${GROUPS[kind]}/v1`, `${GROUPS[kind]}/v1beta1`];
  if (root.at('kind').text !== kind || !versions.includes(apiVersion)) {
    malformed(`the body must be ${kind === 'AdmissionReview' ? 'an' : 'a'} ${kind} of ${versions[0]}`);
  }
  const request = root.at('request');
  return { apiVersion, uid: request.at('uid').identifier, request };
}

function parseJson(body: string, parse: (text: string) => unknown): unknown {
  try {
    return parse(body);
  } catch {
    return malformed('the body is not JSON'); // The parser's message would quote it.
  }
}

export function checkNesting(value: unknown, depth: number = 0): void {
  if (typeof value !== 'object' || value === null) return;
  if (depth > MAX_NESTING) throw new LimitError(`the object is nested more than ${MAX_NESTING} levels deep`);
  for (const item of Array.isArray(value) ? value : Object.values(value)) checkNesting(item, depth + 1);
}

/** Messages often quote the object, and end on a terminal. The server drops a warning that has a control character. */
export function shownToCaller(message: string): string {
  return terminalSafe(truncate(message, MAX_MESSAGE_LENGTH).replace(/\r?\n/g, ' '));
}
