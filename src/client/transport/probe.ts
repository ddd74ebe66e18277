import { readBytes } from '../body.ts';
import type { HttpResponse } from './http.ts';

/** Every user may read this. The check that is left out would wait for etcd a second time. */
export const PROBE_PATH = '/readyz?exclude=etcd-readiness';

/**
 * Whether the answer to a probe says that the server cannot reach etcd. Nothing else counts against it: a server that
 * fails another check may serve well, and a proxy may hide the path.
 */
export async function lostEtcd(response: HttpResponse): Promise<boolean> {
  return /^\[-\]etcd /m.test(String(await readBytes(response)));
}
