import { setFlagsFromString } from 'node:v8';

/**
 * With memory to spare, V8 lets garbage grow to several times what is live, and its young generation to 128 MB.
 * A cache under steady change reaches both. Only a program that owns its process may call this, never the library.
 */
export function keepHeapSmall(): void {
  setFlagsFromString('--heap-growing-percent=50');
  setFlagsFromString('--semi-space-growth-factor=1');
}
