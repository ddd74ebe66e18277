import { setFlagsFromString } from 'node:v8';

/**
 * Makes V8 collect garbage sooner. With memory to spare, V8 lets the heap grow to several times the live data, and
 * the young generation to 128 MB; a cache under steady change reaches both limits. The flags affect the whole
 * process, so only the command may call this, never the library.
 */
export function keepHeapSmall(): void {
  setFlagsFromString('--heap-growing-percent=50');
  setFlagsFromString('--semi-space-growth-factor=1');
}
