import type { Entries } from './service-account.ts';

const RUNS = 'would run a program';
const READS = 'would read a local file';
const INLINE = 'use "token", or "client-certificate-data" and "client-key-data"';

/** Every field through which a kubeconfig reaches into the machine that loads it. */
const LOCAL_FIELDS = [
  ['cluster', 'certificate-authority', READS, 'use "certificate-authority-data"'],
  ['user', 'client-certificate', READS, 'use "client-certificate-data"'],
  ['user', 'client-key', READS, 'use "client-key-data"'],
  ['user', 'tokenFile', READS, 'use "token"'],
  ['user', 'exec', RUNS, INLINE],
  ['user', 'auth-provider', 'relies on a local program to renew its token', INLINE],
] as const;

/** Whoever writes a kubeconfig's text must not get to run programs here, or have our own credentials sent to them. */
export function checkSelfContained(entries: Entries): void {
  for (const [kind, key, effect, advice] of LOCAL_FIELDS) {
    if (entries[kind].raw(key) === undefined) continue;
    throw entries[kind].error(`"${key}" ${effect}, and a kubeconfig given as text must be self-contained; ${advice}`);
  }
}
