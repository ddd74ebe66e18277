import type { Credential, Credentials, Impersonation } from './config.ts';
import { execSource } from './exec-credentials.ts';
import type { Fields } from './fields.ts';
import { readTextFile } from './files.ts';
import { checkKeyPair, readPem } from './pem.ts';
import { bearer, type CredentialSource, RefreshingCredentials, rereading, type Surroundings } from './refreshing.ts';
import type { TokenStore } from './token-store.ts';

const REMOVED_PROVIDERS = new Map([
  ['gcp', 'gke-gcloud-auth-plugin (install it, then run "gcloud container clusters get-credentials")'],
  ['azure', 'kubelogin (install it, then run "kubelogin convert-kubeconfig")'],
]);

export interface UserSurroundings extends Surroundings {
  /** What an exec plugin may be told about the cluster. */
  describeCluster(): object;
  /** Where the user's oidc tokens are kept. */
  openTokenStore(): Promise<TokenStore>;
}

/**
 * The credentials of a kubeconfig's user. Files are read at once, so that mistakes show on connecting.
 * A plugin is not run, and an oidc token is not renewed, until the first request.
 */
export async function credentialsOf(user: Fields, surroundings: UserSurroundings): Promise<Credentials> {
  if (user.raw('exec') && user.raw('auth-provider'))
    throw user.error('"exec" and "auth-provider" are both set; keep one');
  if (user.raw('auth-provider')) checkAuthProvider(user);
  const authorization = authorizationSource(user, surroundings);
  const sources = [authorization, certificateSource(user, surroundings)].filter((source) => source !== undefined);
  // As in kubectl, a plugin runs only for a user who has nothing else.
  if (sources.length === 0 && user.raw('exec')) {
    return new RefreshingCredentials(await execSource(user, surroundings.describeCluster, surroundings));
  }
  const stored = combine(sources);
  await stored.get();
  if (authorization || !user.raw('auth-provider')) return stored;
  const { oidcSource } = await import('./oidc.ts');
  return combine([oidcSource(user, await surroundings.openTokenStore(), surroundings), ...sources]);
}

function combine(sources: readonly CredentialSource[]): Credentials {
  return new RefreshingCredentials(async (signal, rejected) => {
    const parts = await Promise.all(sources.map((source) => source(signal, rejected)));
    return {
      credential: Object.assign({}, ...parts.map(({ credential }) => credential)),
      fresh: () => parts.every(({ fresh }) => fresh()),
    };
  });
}

function checkAuthProvider(user: Fields): void {
  const name = user.child('auth-provider').required('name');
  const plugin = REMOVED_PROVIDERS.get(name);
  if (plugin) throw user.error(`the ${name} auth-provider was removed from Kubernetes; use the exec plugin ${plugin}`);
  if (name !== 'oidc') throw user.error(`there is no auth-provider ${JSON.stringify(name)}; use an exec plugin`);
}

function authorizationSource(user: Fields, surroundings: Surroundings): CredentialSource | undefined {
  const token = user.text('token');
  const path = user.path('tokenFile');
  const username = user.text('username');
  const password = user.text('password') ?? '';
  if ((token || path) && (username || password))
    throw user.error('a token and a username or password are both set; keep one');
  const inline = token ? bearer(token, `the token of ${user.subject}`) : undefined;
  if (path) {
    const role = `${user.subject}: its tokenFile`;
    const read = async (): Promise<Credential> =>
      bearer(await readTextFile(path, role), `${role} ${JSON.stringify(path)}`);
    return rereading(read, surroundings, inline);
  }
  const credential = username
    ? { authorization: `Basic ${Buffer.from(`${username}:${password}`).toString('base64')}` }
    : inline;
  return credential ? async () => ({ credential, fresh: () => true }) : undefined;
}

function certificateSource(user: Fields, surroundings: Surroundings): CredentialSource | undefined {
  if (!user.raw('client-certificate') && !user.raw('client-certificate-data')) return undefined;
  return rereading(async () => {
    const cert = await readPem(user, 'client-certificate');
    const key = await readPem(user, 'client-key');
    checkKeyPair(cert, key, user.subject);
    return { cert, key };
  }, surroundings);
}

export function impersonationOf(user: Fields): Impersonation | undefined {
  const username = user.text('as');
  const uid = user.text('as-uid');
  const groups = user.texts('as-groups');
  const extra = user.child('as-user-extra');
  if (username) {
    return { username, uid, groups, extra: Object.fromEntries(extra.keys().map((key) => [key, extra.texts(key)])) };
  }
  if (uid || groups.length > 0 || extra.keys().length > 0)
    throw user.error('"as-uid", "as-groups" and "as-user-extra" need "as"');
  return undefined;
}
