import type { Clock } from '../../core/clock.ts';
import type { Fields } from './fields.ts';
import { bearer, type CredentialSource, type Issued } from './refreshing.ts';

const REPLACEMENTS = new Map([
  ['gcp', 'gke-gcloud-auth-plugin (install it, then run "gcloud container clusters get-credentials")'],
  ['azure', 'kubelogin (install it, then run "kubelogin convert-kubeconfig")'],
]);

/**
 * The stored id-token of the legacy `oidc` provider. kubectl renews that token in the
 * kubeconfig, so `reread` fetches the user's entry again whenever ours has expired or is rejected.
 */
export function authProviderSource(user: Fields, reread: () => Promise<Fields>, clock: Clock): CredentialSource {
  const name = user.child('auth-provider').required('name');
  const plugin = REPLACEMENTS.get(name);
  if (plugin) throw user.error(`the ${name} auth-provider was removed from Kubernetes; use the exec plugin ${plugin}`);
  if (name !== 'oidc') throw user.error(`there is no auth-provider ${JSON.stringify(name)}; use an exec plugin`);
  let unused: Fields | undefined = user;
  return async () => {
    const entry = unused ?? (await reread());
    unused = undefined;
    return storedToken(entry, clock);
  };
}

function storedToken(user: Fields, clock: Clock): Issued {
  const advice = 'run any kubectl command to renew it, or use the exec plugin "kubectl oidc-login"';
  const token = user.child('auth-provider').child('config').text('id-token');
  if (!token) throw user.error(`the oidc auth-provider has no id-token; ${advice}`);
  const expiry = expiryOf(token);
  if (Number.isNaN(expiry.getTime())) throw user.error(`the oidc id-token is not a JWT with an expiry; ${advice}`);
  const fresh = (): boolean => clock.now() < expiry.getTime();
  if (!fresh()) throw user.error(`the oidc id-token expired at ${expiry.toISOString()}; ${advice}`);
  return { credential: bearer(token, `the id-token of ${user.subject}`), fresh };
}

function expiryOf(jwt: string): Date {
  try {
    return new Date(JSON.parse(Buffer.from(jwt.split('.')[1] ?? '', 'base64url').toString()).exp * 1000);
  } catch {
    return new Date(Number.NaN);
  }
}
