import type { Clock } from '../../core/clock.ts';
import { ConfigError, UsageError } from '../../core/errors.ts';
import type { Logger } from '../../core/logger.ts';
import { quotePath } from '../../core/quote-path.ts';
import { fromClientNode } from './client-node.ts';
import { describeCluster, endpointOf, parseAddress } from './cluster.ts';
import type { ClusterConfig, ConfigOptions, Impersonation } from './config.ts';
import { Fields } from './fields.ts';
import { defaultPaths, type Kubeconfig, mergeKubeconfigs, parseKubeconfigText, readKubeconfig } from './kubeconfig.ts';
import { checkSelfContained } from './self-contained.ts';
import { type Entries, serviceAccount, whyNoServiceAccount } from './service-account.ts';
import { credentialsOf, impersonationOf } from './user.ts';

export interface LoadContext {
  readonly clock: Clock;
  readonly logger: Logger;
  /** Default: the process's. */
  readonly env?: NodeJS.ProcessEnv | undefined;
}

/** Finds the cluster and the user as kubectl does, but never falls back on `localhost:8080`. Sends nothing. */
export async function loadConfig(options: ConfigOptions, context: LoadContext): Promise<ClusterConfig> {
  const { clock, logger, env = process.env } = context;
  checkOptions(options);
  const entries = await findEntries(options, env);
  if (options.kubeconfigText !== undefined) checkSelfContained(entries);
  const { cluster, user, namespace, userSource } = entries;
  const address = parseAddress(options.server || cluster.required('server'));
  if (!address) {
    const problem = '"server" must be an https:// or http:// URL';
    throw options.server ? new UsageError(problem) : cluster.error(problem);
  }
  const endpoint = await endpointOf(cluster, address.server, { clock, logger, env });
  // As in kubectl, a user's credentials never travel over plain HTTP.
  const presented = address.server.protocol === 'https:' && user.keys().length > 0;
  const credentials = await credentialsOf(presented ? user : new Fields(address.login, cluster.subject), {
    clock,
    logger,
    env,
    describeCluster: () => describeCluster(cluster, endpoint),
    // The user is found by name, not through the current context, which may by now be another cluster's.
    openTokenStore: async () => {
      const { fileStore, objectStore } = await import('./token-store.ts');
      const { name = '', file } = userSource ?? {};
      if (file) return fileStore(file, name);
      return objectStore(
        user.raw('auth-provider'),
        async () => (await readSource(options, env))?.users.get(name),
        logger,
      );
    },
  });
  return {
    ...endpoint,
    // A name set for the cluster's own address does not apply to another.
    serverName: options.server ? undefined : endpoint.serverName,
    namespace: namespace || 'default',
    impersonate: options.impersonate ?? impersonationOf(user),
    credentials,
  };
}

function checkOptions(options: ConfigOptions): void {
  const { kubeconfig, kubeconfigText, context, server, serviceAccountDir, impersonate } = options;
  if (kubeconfig && kubeconfigText !== undefined) {
    throw new UsageError('kubeconfig and kubeconfigText are both set; keep one');
  }
  // A Secret that lacks its key would otherwise give a client for our own cluster, with our own rights.
  if (!kubeconfig && 'kubeconfigText' in options && kubeconfigText === undefined) {
    throw new UsageError(
      'kubeconfigText is undefined; give it text, or leave the option out to use the default cluster',
    );
  }
  for (const [name, value] of Object.entries({ kubeconfigText, context, server, serviceAccountDir })) {
    if (value !== undefined && typeof value !== 'string') throw new UsageError(`${name} must be a string`);
  }
  // Without a name the server would ignore the request to impersonate, and act with our own rights.
  if (impersonate !== undefined && !isImpersonation(impersonate)) {
    throw new UsageError('impersonate needs a username; its groups, and each value of its extra, are lists of strings');
  }
}

function isImpersonation(value: Impersonation | null): boolean {
  if (typeof value?.username !== 'string' || value.username.trim() === '') return false;
  const lists = [[value.uid ?? ''], value.groups ?? [], ...Object.values(value.extra ?? {})];
  return lists.every((list) => Array.isArray(list) && list.every((item) => typeof item === 'string'));
}

async function readSource(options: ConfigOptions, env: NodeJS.ProcessEnv): Promise<Kubeconfig | undefined> {
  const { kubeconfig, kubeconfigText, context } = options;
  if (kubeconfigText !== undefined) return parseKubeconfigText(kubeconfigText);
  if (kubeconfig === undefined || kubeconfig === '') return mergeKubeconfigs(defaultPaths(env));
  return typeof kubeconfig === 'string' ? readKubeconfig(kubeconfig) : fromClientNode(kubeconfig, context);
}

async function findEntries(options: ConfigOptions, env: NodeJS.ProcessEnv): Promise<Entries> {
  const kubeconfig = await readSource(options, env);
  const pod = options.kubeconfigText === undefined ? await serviceAccount(env, options.serviceAccountDir) : undefined;
  const name = options.context || kubeconfig?.currentContext;
  if (kubeconfig && name) {
    const entries = entriesOf(kubeconfig, name, options.server);
    return { ...entries, namespace: entries.namespace ?? pod?.namespace };
  }
  if (pod && !name && !options.kubeconfig) return pod;
  if (options.server && !name) {
    const none = new Fields({}, 'the server option');
    return { cluster: none, user: none, namespace: undefined };
  }
  if (kubeconfig) {
    throw new ConfigError(`${kubeconfig.subject} has no current-context; ${choices(kubeconfig.contexts, 'context')}`);
  }
  const missing = `there is no kubeconfig at ${defaultPaths(env).map(quotePath).join(' or ')}`;
  if (name) throw new ConfigError(`cannot find the context ${JSON.stringify(name)}: ${missing}`);
  throw new ConfigError(
    `cannot find a cluster: ${missing}, and ${whyNoServiceAccount(env, options.serviceAccountDir)}; set KUBECONFIG, or start a local cluster with "kinform sandbox"`,
  );
}

function entriesOf(
  { subject, contexts, clusters, users, userFiles }: Kubeconfig,
  name: string,
  server: string | undefined,
): Entries {
  const find = (entries: ReadonlyMap<string, Fields>, kind: string, wanted = '', optional = false): Fields => {
    const found = entries.get(wanted) ?? (optional ? new Fields({}, subject) : undefined);
    if (found) return found;
    throw new ConfigError(`${subject} has no ${kind} ${JSON.stringify(wanted)}; ${choices(entries, kind)}`);
  };
  const context = find(contexts, 'context', name);
  const cluster = find(clusters, 'cluster', context.text('cluster'), Boolean(server));
  const secure = parseAddress(server || cluster.required('server'))?.server.protocol === 'https:';
  const user = context.text('user') ?? '';
  return {
    cluster,
    user: find(users, 'user', user, !user || !secure),
    namespace: context.text('namespace'),
    userSource: { name: user, file: userFiles.get(user) },
  };
}

function choices(entries: ReadonlyMap<string, Fields>, kind: string): string {
  const names = [...entries.keys()].slice(0, 10).map((name) => JSON.stringify(name));
  if (names.length === 0) return `it defines no ${kind}s`;
  return `its ${kind}s are ${names.join(', ')}${entries.size > names.length ? ' and more' : ''}`;
}
