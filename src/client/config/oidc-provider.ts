// The requests to an OpenID Connect provider that renew an id-token.
import { resolve } from 'node:path';
import { onAbort, Scope } from '../../core/abort.ts';
import { ConfigError, toError } from '../../core/errors.ts';
import * as oauth from '../../vendor/oauth.ts';
import { ConnectionError } from '../errors.ts';
import { fetchUrl } from '../transport/fetch-url.ts';
import { Fields } from './fields.ts';
import { readText, readTextFile } from './files.ts';
import { checkAuthority } from './pem.ts';
import type { Surroundings } from './refreshing.ts';
import type { Tokens } from './token-store.ts';

const TIMEOUT_MS = 30_000;
/** Once the provider has the refresh token, its answer may hold the only valid one, so closing waits a little for it. */
const CLOSE_GRACE_MS = 3000;
/** The codes of RFC 6749. Nothing else of an answer is quoted, as a provider may repeat what it was sent. */
const ERROR_CODE = /^(invalid_(request|client|grant|scope)|unauthorized_client|unsupported_grant_type)$/;

type Send = (
  url: string,
  request: { headers: Record<string, string>; body: URLSearchParams | undefined },
) => Promise<Response>;

/** Trades a refresh token for new tokens. `config` is the auth-provider's. Errors hold no secret, and have no cause. */
export async function redeem(
  config: Fields,
  refreshToken: string,
  { clock, env }: Surroundings,
  closed: AbortSignal,
): Promise<Tokens> {
  const issuer = httpsUrl(config, 'idp-issuer-url');
  const ca = await authorityOf(config);
  const scope = new Scope();
  const sendUntil =
    (signal: AbortSignal): Send =>
    async (url, { headers, body }) => {
      const trustAdvice = 'check idp-certificate-authority';
      const response = await fetchUrl(new URL(url), { env, ca, trustAdvice, headers, body: body?.toString(), signal });
      const text = await readText(response, 'its answer').catch(({ message }: Error) => {
        // A lost connection is no mistake in the configuration.
        throw new Error(message);
      });
      return new Response(text || null, { status: response.statusCode });
    };
  const discovering = new Scope(scope.signal, closed);
  scope.deadline(clock, TIMEOUT_MS, () => new Error(`no answer within ${TIMEOUT_MS} ms`));
  const unlisten = onAbort(closed, () => scope.deadline(clock, CLOSE_GRACE_MS, () => closed.reason));
  try {
    const endpoint = await discover(issuer, sendUntil(discovering.signal));
    return await grant(config, issuer, endpoint, refreshToken, sendUntil(scope.signal));
  } catch (thrown) {
    closed.throwIfAborted();
    const { message } = toError(scope.signal.aborted ? scope.signal.reason : thrown);
    const problem = `cannot renew the oidc id-token at ${issuer.origin}: ${message}`;
    // An outage of the provider is retried as one of the API server is. No request has gone to the API server.
    const lasting = thrown instanceof ConfigError && !scope.signal.aborted;
    throw lasting ? config.error(problem) : new ConnectionError(`${config.subject}: ${problem}`, false);
  } finally {
    unlisten();
    discovering.dispose();
    scope.dispose();
  }
}

async function discover(issuer: URL, send: Send): Promise<URL> {
  const response = await oauth.discoveryRequest(issuer, { [oauth.customFetch]: send });
  if (!response.ok) throw failure(response, 'discovery');
  return httpsUrl(await bodyOf(response, 'its discovery document'), 'token_endpoint');
}

async function grant(config: Fields, issuer: URL, endpoint: URL, refreshToken: string, send: Send): Promise<Tokens> {
  const server = { issuer: issuer.href, token_endpoint: endpoint.href };
  const client = { client_id: config.required('client-id') };
  const secret = config.text('client-secret');
  const attempt = async (method: oauth.ClientAuth): Promise<[Response, Fields]> => {
    const options = { [oauth.customFetch]: send };
    const response = await oauth.refreshTokenGrantRequest(server, client, method, refreshToken, options);
    return [response, await bodyOf(response, 'its answer')];
  };
  let [response, answer] = await attempt(secret ? oauth.ClientSecretBasic(secret) : oauth.None());
  // As in client-go, a provider that refuses the secret in a header gets it in the body.
  if (secret && [400, 401, 403].includes(response.status) && answer.raw('error') !== 'invalid_grant') {
    [response, answer] = await attempt(oauth.ClientSecretPost(secret));
  }
  if (!response.ok) throw failure(response, 'the refresh-token', answer.raw('error'));
  // The API server judges the id-token. To refuse the answer here would lose the refresh token that came with it.
  return { 'id-token': answer.text('id_token'), 'refresh-token': answer.text('refresh_token') };
}

/** Empty if the body is not JSON. The parser's error would quote it. */
async function bodyOf(response: Response, subject: string): Promise<Fields> {
  const body: unknown = await response.json().catch(() => undefined);
  return new Fields(typeof body === 'object' ? body : undefined, subject);
}

function failure({ status }: Response, what: string, code?: unknown): Error {
  const known = typeof code === 'string' && ERROR_CODE.test(code) ? ` (${code})` : '';
  const message = `it answered ${what} with HTTP ${status}${known}`;
  if (status >= 500 || status === 429) return new Error(message);
  return new ConfigError(code === 'invalid_grant' ? `${message}; sign in again` : message);
}

function httpsUrl(fields: Fields, key: string): URL {
  const url = URL.parse(fields.required(key));
  if (url?.protocol !== 'https:') throw fields.error(`"${key}" must be an https:// URL, as tokens are sent there`);
  return url;
}

/** As in kubectl, the data wins over the file, and this one path starts from the working directory. */
async function authorityOf(config: Fields): Promise<string | undefined> {
  const subject = `the idp-certificate-authority of ${config.subject}`;
  const data = config.text('idp-certificate-authority-data');
  if (data) return checkAuthority(Buffer.from(data, 'base64').toString(), subject);
  const path = config.text('idp-certificate-authority');
  return path && checkAuthority(await readTextFile(resolve(path), subject), subject);
}
