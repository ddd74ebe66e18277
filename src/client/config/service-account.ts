import { access } from 'node:fs/promises';
import { isIPv6 } from 'node:net';
import { join } from 'node:path';
import { quotePath } from '../../core/quote-path.ts';
import { Fields } from './fields.ts';
import { readOptionalFile } from './files.ts';

/** The entries that a kubeconfig would have for the cluster and user in use. */
export interface Entries {
  readonly cluster: Fields;
  readonly user: Fields;
  readonly namespace: string | undefined;
  /** The user's name, and the file that defines it, if it came from one. */
  readonly userSource?: { readonly name: string; readonly file: string | undefined } | undefined;
}

const MOUNT = '/var/run/secrets/kubernetes.io/serviceaccount';

/** The pod's own cluster and identity. Undefined outside a pod, and in one that has no token mounted. */
export async function serviceAccount(env: NodeJS.ProcessEnv, directory = MOUNT): Promise<Entries | undefined> {
  const { KUBERNETES_SERVICE_HOST: host, KUBERNETES_SERVICE_PORT: port } = env;
  if (!host || !port || !(await exists(join(directory, 'token')))) return undefined;
  const subject = "the pod's service account";
  const cluster = {
    server: `https://${isIPv6(host) ? `[${host}]` : host}:${port}`,
    'certificate-authority': (await exists(join(directory, 'ca.crt'))) ? 'ca.crt' : undefined,
  };
  return {
    cluster: new Fields(cluster, subject, directory),
    user: new Fields({ tokenFile: 'token' }, subject, directory),
    namespace:
      env.POD_NAMESPACE || (await readOptionalFile(join(directory, 'namespace'), "the pod's namespace"))?.trim(),
  };
}

/** Says why `serviceAccount` found none. */
export function whyNoServiceAccount(env: NodeJS.ProcessEnv, directory = MOUNT): string {
  return env.KUBERNETES_SERVICE_HOST && env.KUBERNETES_SERVICE_PORT
    ? `this pod has no token in ${quotePath(directory)} (see automountServiceAccountToken)`
    : 'this is not a pod';
}

function exists(path: string): Promise<boolean> {
  return access(path).then(
    () => true,
    () => false,
  );
}
