import { KinformError, type Kube } from '../index.ts';
import { PodProtector } from './model/protector.ts';

/** Rejects if the server says that statuses may not be written. With no answer, the first write will tell. */
export async function checkStatusAccess(
  core: Kube,
  namespaces: readonly string[] | undefined,
  signal: AbortSignal | undefined,
): Promise<void> {
  const access = { verb: 'update', resource: PodProtector, subresource: 'status' };
  const accesses = (namespaces ?? [undefined]).map((namespace) => ({ ...access, namespace }));
  const [lack] = await core.denied(accesses, { signal, timeoutMs: 10_000, retry: false }).catch(() => []);
  if (!lack) return;
  const role = lack.namespace ? `a Role in "${lack.namespace}"` : 'a ClusterRole';
  throw new KinformError(`this user may not update podprotectors/status; add the verb "update" to ${role}`);
}
