import { UsageError } from '../../core/errors.ts';
import type { KubeConfigLike } from './config.ts';
import { Fields } from './fields.ts';
import { type Kubeconfig, toKubeconfig } from './kubeconfig.ts';

/** Reads a `KubeConfig` of @kubernetes/client-node. Its own `exportConfig` drops fields, so it is not used. */
export function fromClientNode(source: KubeConfigLike, context: string | undefined): Kubeconfig {
  if (typeof source !== 'object' || source === null || !('currentContext' in source || 'loadFromDefault' in source)) {
    throw new UsageError(
      'kubeconfig must be the path of a file, or a KubeConfig from @kubernetes/client-node; for content, use kubeconfigText',
    );
  }
  const root = new Fields(source, 'the KubeConfig object');
  const named = (kind: string, convert: (entry: Fields) => object): object[] =>
    root.children(`${kind}s`).map((entry) => ({ name: entry.raw('name'), [kind]: convert(entry) }));
  const document = {
    'current-context': source.currentContext,
    clusters: named('cluster', toCluster),
    users: named('user', toUser),
    contexts: named('context', (entry) => ({
      cluster: entry.raw('cluster'),
      user: entry.raw('user'),
      namespace: entry.raw('namespace'),
    })),
  };
  const kubeconfig = toKubeconfig(new Fields(document, root.subject));
  const user = kubeconfig.contexts.get(context || source.currentContext)?.text('user');
  if (user && kubeconfig.users.get(user)?.raw('exec')) checkPluginPolicy(root);
  return kubeconfig;
}

/** A program that has restricted which plugins may run must not lose that by handing us its KubeConfig. */
function checkPluginPolicy(root: Fields): void {
  const policy = root.child('execAuth').child('policy').text('credentialPluginPolicy') ?? 'AllowAll';
  if (policy === 'AllowAll') return;
  throw root.error(
    `its exec plugin policy is ${policy}, which kinform cannot apply; to run the plugin, pass the kubeconfig's path`,
  );
}

function toCluster(cluster: Fields): object {
  return {
    server: cluster.raw('server'),
    'certificate-authority': cluster.raw('caFile'),
    'certificate-authority-data': cluster.raw('caData'),
    'insecure-skip-tls-verify': cluster.raw('skipTLSVerify'),
    'tls-server-name': cluster.raw('tlsServerName'),
    'proxy-url': cluster.raw('proxyUrl'),
  };
}

function toUser(user: Fields): object {
  // client-node files a pod's token, and sometimes a plugin, under auth providers that kubectl does not have.
  const provider = user.child('authProvider').child('config');
  const tokenFile = provider.raw('tokenFile');
  const exec = user.raw('exec') ?? provider.raw('exec');
  return {
    'client-certificate': user.raw('certFile'),
    'client-certificate-data': user.raw('certData'),
    'client-key': user.raw('keyFile'),
    'client-key-data': user.raw('keyData'),
    token: user.raw('token'),
    tokenFile,
    username: user.raw('username'),
    password: user.raw('password'),
    as: user.raw('impersonateUser'),
    exec: exec && { apiVersion: 'client.authentication.k8s.io/v1beta1', interactiveMode: 'IfAvailable', ...exec },
    'auth-provider': tokenFile || exec ? undefined : user.raw('authProvider'),
  };
}
