import { createHook } from 'node:async_hooks';
import { readdirSync } from 'node:fs';
import { setImmediate, setTimeout } from 'node:timers/promises';
import { send, type Usage } from './protocol.ts';

const SAMPLE_MS = 2000;

/** Sends the soak a measurement of this process at intervals, until `signal` aborts. */
export async function reportUsage(signal: AbortSignal): Promise<void> {
  const measure = usageMeter();
  while (await setTimeout(SAMPLE_MS, true, { signal }).catch(() => false))
    send({ type: 'usage', usage: await measure() });
}

/** Returns a function that measures this process. It sees the timers set from now on, unreferenced ones too. */
function usageMeter(): () => Promise<Usage> {
  const timers = new Set<number>();
  createHook({
    init: (id, type) => void (type === 'Timeout' && timers.add(id)),
    destroy: (id) => void timers.delete(id),
  }).enable();
  return async () => {
    gc?.();
    await setImmediate();
    gc?.();
    const { heapUsed, external } = process.memoryUsage();
    return { bytes: heapUsed + external, sockets: readdirSync('/dev/fd').length, timers: timers.size };
  };
}
