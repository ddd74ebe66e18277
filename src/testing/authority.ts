import { createAuthority, issueClient, issueServing } from '../server/issuer.ts';
import type { KeyPair } from '../server/options.ts';
import { LOOPBACK } from './ports.ts';

export type { KeyPair };

const DAY_MS = 86_400_000;

/** One control plane's certificate authority. Whoever holds it can sign in as anyone. */
export class Authority implements KeyPair {
  readonly cert: string;
  readonly key: string;

  constructor({ cert, key }: KeyPair) {
    this.cert = cert;
    this.key = key;
  }

  static async create(): Promise<Authority> {
    const validity = { notBefore: new Date(Date.now() - DAY_MS), notAfter: new Date(Date.now() + 365 * DAY_MS) };
    return new Authority(await createAuthority('kinform-sandbox-ca', validity));
  }

  /** For a server on loopback. */
  serving(): Promise<KeyPair> {
    return issueServing(this, [LOOPBACK, 'localhost']);
  }

  client(user: string, groups: readonly string[]): Promise<KeyPair> {
    return issueClient(this, user, groups);
  }
}
