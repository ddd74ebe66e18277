import { checkDnsLabel } from '../api/names.ts';
import { UsageError } from '../core/errors.ts';
import { checkKnown } from '../core/options.ts';
import { Kube } from './client.ts';

/**
 * A client of no cluster, on which to declare an operator for `manager.manifests`. It reads no kubeconfig, and refuses
 * every request before a connection is made.
 */
export function offlineClient(options: { readonly namespace?: string | undefined } = {}): Kube {
  checkKnown('offlineClient', options, ['namespace']);
  const credentials = {
    get: () => Promise.reject(new UsageError('an offline client sends no request; use connect() to reach a cluster')),
    invalidate: () => {},
    close: () => {},
  };
  return new Kube(
    {
      server: new URL('https://offline.invalid'),
      namespace: checkDnsLabel('the namespace', options.namespace ?? 'default'),
      credentials,
    },
    {},
  );
}
