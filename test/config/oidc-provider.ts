import { generateKeyPairSync, randomUUID, sign } from 'node:crypto';
import { createServer } from 'node:https';
import { text } from 'node:stream/consumers';
import { issueServing } from '../../src/server/issuer.ts';
import { Authority } from '../../src/testing/authority.ts';
import { base64, listen } from './fixtures.ts';

const authority = await Authority.create();
const { privateKey, publicKey } = generateKeyPairSync('rsa', { modulusLength: 2048 });
const encode = (value) => Buffer.from(JSON.stringify(value)).toString('base64url');

export const CLIENT_ID = 'kube-login';
const CLIENT_SECRET = 'SECRET of+the:client';

/**
 * An OpenID Connect provider on loopback that lasts for one test. Each refresh token works once.
 * A test changes its behaviour through `routes`, whose handlers return a status, a body and headers.
 */
export async function startProvider(now = Date.now) {
  const server = createServer(await issueServing(authority, ['127.0.0.1', 'idp.kinform.test']));
  const issuer = `https://127.0.0.1:${await listen(server)}/realm`;
  const valid = new Set();
  const provider = {
    issuer,
    ca: authority.cert,
    lifetimeMs: 3_600_000,
    /** Each request to the token endpoint. */
    grants: [],
    paths: [],
    /** The tokens that it gave last. */
    latest: undefined,
    idToken(lifetimeMs, claims = {}) {
      const exp = Math.floor((now() + lifetimeMs) / 1000);
      const payload = { iss: issuer, aud: CLIENT_ID, sub: 'ann', exp, jti: randomUUID(), ...claims };
      const signed = `${encode({ alg: 'RS256', kid: 'key' })}.${encode(payload)}`;
      return `${signed}.${sign('sha256', Buffer.from(signed), privateKey).toString('base64url')}`;
    },
    signIn(lifetimeMs = provider.lifetimeMs) {
      provider.latest = { 'id-token': provider.idToken(lifetimeMs), 'refresh-token': `SECRET-${randomUUID()}` };
      valid.add(provider.latest['refresh-token']);
      return provider.latest;
    },
    /** A kubeconfig's user, whose id-token has expired unless `config` gives another. */
    user(config = {}) {
      const client = { 'client-id': CLIENT_ID, 'client-secret': CLIENT_SECRET };
      const idp = { 'idp-issuer-url': issuer, 'idp-certificate-authority-data': base64(authority.cert) };
      return {
        'auth-provider': { name: 'oidc', config: { ...client, ...idp, ...provider.signIn(-60_000), ...config } },
      };
    },
    grant({ form, basic }) {
      const [id, secret] = basic ?? [form.client_id, form.client_secret];
      if (id !== CLIENT_ID || secret !== CLIENT_SECRET) return [401, { error: 'invalid_client' }];
      if (form.grant_type !== 'refresh_token' || !valid.delete(form.refresh_token)) {
        return [400, { error: 'invalid_grant', error_description: `${form.refresh_token} is spent` }];
      }
      const { 'id-token': id_token, 'refresh-token': refresh_token } = provider.signIn();
      return [200, { access_token: 'SECRET', token_type: 'Bearer', id_token, refresh_token }];
    },
    routes: {
      '/realm/.well-known/openid-configuration': () => [
        200,
        { issuer, token_endpoint: `${issuer}/token`, jwks_uri: `${issuer}/keys` },
      ],
      '/realm/keys': () => [200, { keys: [{ ...publicKey.export({ format: 'jwk' }), kid: 'key', alg: 'RS256' }] }],
      '/realm/token': (request) => provider.grant(request),
    },
  };
  server.on('request', async (request, response) => {
    const form = Object.fromEntries(new URLSearchParams(await text(request)));
    const login = request.headers.authorization?.replace('Basic ', '');
    const basic = login && Array.from(atob(login).split(':'), (part) => decodeURIComponent(part.replaceAll('+', ' ')));
    provider.paths.push(request.url);
    if (request.method === 'POST') provider.grants.push({ form, basic });
    const [status, body, headers] = (await provider.routes[request.url]?.({ form, basic })) ?? [404];
    response.writeHead(status, { 'content-type': 'application/json', ...headers });
    response.end(typeof body === 'string' ? body : JSON.stringify(body));
  });
  return provider;
}
