import { createHook } from 'node:async_hooks';
import { readdirSync } from 'node:fs';
import { setImmediate } from 'node:timers/promises';
import type { Usage } from './protocol.ts';

/** Returns a function that measures this process. It sees the timers set from now on, unreferenced ones too. */
export function usageMeter(): () => Promise<Usage> {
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
