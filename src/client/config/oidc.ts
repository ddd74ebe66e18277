// The `oidc` auth-provider: decides when an id-token is renewed.
import { backoffMs } from '../../core/backoff.ts';
import { toError } from '../../core/errors.ts';
import type { Credential } from './config.ts';
import type { Fields } from './fields.ts';
import { bearer, type CredentialSource, type Issued, type Surroundings } from './refreshing.ts';
import { configOf, sameTokens, type TokenStore, type Tokens, tokensOf } from './token-store.ts';

/** As in client-go, a token is renewed this long before it expires, in case the server's clock is ahead. */
const MARGIN_MS = 10_000;
/** A server that rejects every token must not cause a renewal for each request. */
const REJECTED_PAUSE_MS = 10_000;
const FAILURE_BACKOFF = { baseMs: 1000, maxMs: 30_000 };
const SAVE_AGAIN_MS = 60_000;

/** Tokens that could not be saved, and the spent ones that their store still has. All clients of the process share them. */
const unsaved = new Map<unknown, { readonly spent: Tokens; readonly tokens: Tokens }>();

/** The id-token of a user. It throws at once if that is unusable and cannot be renewed. */
export function oidcSource(user: Fields, store: TokenStore, surroundings: Surroundings): CredentialSource {
  const tokens = tokensOf(user);
  if (!tokens['refresh-token']) checkUsable(user, tokens, surroundings.clock.now());
  const session = new OidcSession(user, store, surroundings);
  return (signal, rejected) => session.issue(signal, rejected);
}

class OidcSession {
  readonly #store: TokenStore;
  readonly #surroundings: Surroundings;
  /** The entry as it was last read. */
  #user: Fields;
  /** What the store was last known to have. */
  #stored: Tokens;
  /** When to renew the token that this session was last issued. */
  #due: { readonly token: string; readonly at: number } | undefined;
  #failure: { readonly error: unknown; readonly count: number; readonly until: number } | undefined;
  #ignoreRejectionUntil = -Infinity;

  constructor(user: Fields, store: TokenStore, surroundings: Surroundings) {
    this.#user = user;
    this.#stored = tokensOf(user);
    this.#store = store;
    this.#surroundings = surroundings;
  }

  async issue(signal: AbortSignal, rejected: Credential | undefined): Promise<Issued> {
    const { clock } = this.#surroundings;
    if (this.#needsRenewal(rejected) || this.#tokens !== this.#stored) {
      await this.#store.exclusively(signal, () => this.#update(signal, rejected));
    }
    const tokens = this.#tokens;
    const token = tokens['id-token'] ?? '';
    let until = this.#renewalTime(token);
    if (!(clock.now() < until)) {
      // The renewal failed or is impossible, but the token may have a few seconds left.
      const expiry = expiryOf(token);
      if (this.#failure && !(clock.now() < expiry)) throw this.#failure.error;
      checkUsable(this.#user, tokens, clock.now());
      until = Math.min(expiry, clock.now() + FAILURE_BACKOFF.baseMs);
    }
    if (tokens !== this.#stored) until = Math.min(until, clock.now() + SAVE_AGAIN_MS);
    return { credential: bearer(token, `the id-token of ${this.#user.subject}`), fresh: () => clock.now() < until };
  }

  /** The newest tokens. Unsaved ones count only until someone else changes the store. */
  get #tokens(): Tokens {
    const held = unsaved.get(this.#store.key);
    return held && sameTokens(held.spent, this.#stored) ? held.tokens : this.#stored;
  }

  #renewalTime(token: string): number {
    return this.#due?.token === token ? this.#due.at : expiryOf(token) - MARGIN_MS;
  }

  #isRejected(rejected: Credential | undefined): boolean {
    return rejected?.authorization === `Bearer ${this.#tokens['id-token']?.trim()}`;
  }

  #isDue(): boolean {
    return !(this.#surroundings.clock.now() < this.#renewalTime(this.#tokens['id-token'] ?? ''));
  }

  #needsRenewal(rejected: Credential | undefined): boolean {
    return this.#isDue() || this.#isRejected(rejected);
  }

  async #update(signal: AbortSignal, rejected: Credential | undefined): Promise<void> {
    const { clock, logger } = this.#surroundings;
    await this.#reread();
    if (this.#tokens !== this.#stored) await this.#save(this.#tokens, false);
    const refreshToken = this.#tokens['refresh-token'];
    if (!refreshToken || !this.#needsRenewal(rejected) || clock.monotonic() < (this.#failure?.until ?? -Infinity))
      return;
    if (!this.#isDue()) {
      if (clock.monotonic() < this.#ignoreRejectionUntil) return;
      this.#ignoreRejectionUntil = clock.monotonic() + REJECTED_PAUSE_MS;
    }
    try {
      await this.#renew(refreshToken, signal);
      this.#failure = undefined;
    } catch (error) {
      signal.throwIfAborted();
      const count = this.#failure?.count ?? 0;
      this.#failure = { error, count: count + 1, until: clock.monotonic() + backoffMs(count, FAILURE_BACKOFF) };
      // kubectl may have spent the refresh token a moment before us.
      await this.#reread();
      if (this.#failure) logger.warn({ error: toError(error).message }, 'cannot renew the oidc id-token');
    }
  }

  /** kubectl rewrites a kubeconfig in place, so a read may find it half written. The last entry then stays in use. */
  async #reread(): Promise<void> {
    try {
      const user = await this.#store.read();
      if (!user?.raw('auth-provider')) return;
      const tokens = tokensOf(user);
      if (!sameTokens(tokens, this.#stored)) this.#failure = undefined;
      this.#user = user;
      this.#stored = tokens;
    } catch (error) {
      this.#surroundings.logger.warn({ error: toError(error).message }, 'cannot read the kubeconfig again');
    }
  }

  async #renew(refreshToken: string, signal: AbortSignal): Promise<void> {
    const { redeem } = await import('./oidc-provider.ts');
    const answer = await redeem(configOf(this.#user), refreshToken, this.#surroundings, signal);
    const token = answer['id-token'] ?? '';
    const expiry = expiryOf(token);
    const usable = !Number.isNaN(expiry);
    // A new refresh token is saved even without an id-token, since the old one may be spent.
    const tokens = {
      'id-token': usable ? token : this.#tokens['id-token'],
      'refresh-token': answer['refresh-token'] ?? refreshToken,
    };
    if (!sameTokens(tokens, this.#tokens)) await this.#save(tokens, true);
    if (!usable)
      throw this.#user.error('the oidc provider gave no valid id-token; sign in again with the scope "openid"');
    this.#due = { token, at: firstRenewal(expiry, this.#surroundings.clock.now()) };
  }

  /** Only the first try waits for kubectl's lock, and warns. */
  async #save(tokens: Tokens, first: boolean): Promise<void> {
    try {
      await this.#store.write(this.#stored, tokens, first);
      this.#stored = tokens;
      unsaved.delete(this.#store.key);
    } catch (error) {
      unsaved.set(this.#store.key, { spent: this.#stored, tokens });
      const message = 'cannot save the renewed oidc tokens; kubectl may have to sign in again';
      if (first) this.#surroundings.logger.warn({ error: toError(error).message }, message);
    }
  }
}

/** A new token is used for a while even if it is shorter-lived than the margin, or has expired by our clock. */
function firstRenewal(expiry: number, now: number): number {
  return expiry <= now ? now + MARGIN_MS : expiry - Math.min(MARGIN_MS, (expiry - now) / 2);
}

function checkUsable(user: Fields, { 'id-token': token }: Tokens, now: number): void {
  const advice = 'there is no refresh-token to renew it with, so sign in again';
  if (!token) throw user.error(`the oidc auth-provider has no id-token; ${advice}`);
  const expiry = expiryOf(token);
  if (Number.isNaN(expiry)) throw user.error(`the oidc id-token is not a JWT with an expiry; ${advice}`);
  if (now >= expiry) throw user.error(`the oidc id-token expired at ${new Date(expiry).toISOString()}; ${advice}`);
}

/** NaN unless `jwt` is a JWT with an expiry. */
function expiryOf(jwt: string): number {
  try {
    return new Date(JSON.parse(Buffer.from(jwt.split('.')[1] ?? '', 'base64url').toString()).exp * 1000).getTime();
  } catch {
    return Number.NaN;
  }
}
