import { once } from 'node:events';
import { connect, LeaderElector } from '../../src/index.ts';

export interface LeaseReport {
  readonly termsLost: number;
  /** The longest time from one successful write of the Lease to the next. */
  readonly longestGapMs: number;
}

/** Resolves once this process leads, with default timings. The result waits for one more renewal, and reports. */
export async function lead(kubeconfig: string): Promise<() => Promise<LeaseReport>> {
  const kube = await connect({ kubeconfig });
  let renewedAt: number | undefined;
  let renewed = (): void => {};
  const report = { termsLost: 0, longestGapMs: 0 };
  kube.onRequest(({ method, code }) => {
    if (method === 'GET' || code < 200 || code >= 300) return;
    report.longestGapMs = Math.max(report.longestGapMs, performance.now() - (renewedAt ?? Infinity));
    renewedAt = performance.now();
    renewed();
  });
  await new Promise<void>((resolve, reject) => {
    new LeaderElector(kube, { name: `bench-${process.pid}` })
      .run(async ({ signal }) => {
        resolve();
        await once(signal, 'abort');
        report.termsLost++;
      })
      .catch(reject);
  });
  return () =>
    new Promise((resolve) => {
      renewed = () => resolve(report);
    });
}
