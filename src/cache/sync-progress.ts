import { TimeoutError } from '../core/errors.ts';
import type { SharedInformer } from './informer.ts';

/** Waits for an informer to sync, for another `periodMs` each time that an unfinished first list has got further. */
export async function syncedWhileProgressing(
  informer: SharedInformer,
  periodMs: number,
  signal: AbortSignal,
): Promise<void> {
  for (;;) {
    const before = new Map(informer.group.sources.map((source) => [source, source.store.mostStaged]));
    try {
      return await informer.synced({ signal, timeoutMs: periodMs });
    } catch (error) {
      const progressed = informer.group.sources.some(
        (source) => source.health.state === 'syncing' && source.store.mostStaged > (before.get(source) ?? 0),
      );
      if (signal.aborted || !(error instanceof TimeoutError && progressed)) throw error;
    }
  }
}
