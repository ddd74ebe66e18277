import { isUtf8 } from 'node:buffer';

const MAX_RECENT_BYTES = 128;
const SLOTS = 4096;

/** Short strings by their hash, so that node names, images and the like are held once. It holds 600 KB at most. */
const recent: string[] = new Array(SLOTS).fill('');

/** UTF-8 bytes as a string. If they spell `like`, the result is that very string, and nothing new is held. */
export function textOf(bytes: Buffer, start: number, end: number, like: unknown): string {
  if (start === end) return '';
  if (end - start <= MAX_RECENT_BYTES) {
    if (typeof like === 'string' && spells(bytes, start, end, like)) return like;
    const slot = hashOf(bytes, start, end) & (SLOTS - 1);
    if (!spells(bytes, start, end, recent[slot] as string)) recent[slot] = decode(bytes, start, end);
    return reuse(recent[slot] as string, like);
  }
  return reuse(decode(bytes, start, end), like);
}

/** Equal strings may be two copies. This picks the one that is held already. */
export function reuse(text: string, like: unknown): string {
  return text === like ? (like as string) : text;
}

/** Go's JSON has a U+FFFD for each byte of a broken character, where Node would give one for them all. */
function decode(bytes: Buffer, start: number, end: number): string {
  const text = bytes.toString(undefined, start, end);
  if (!text.includes('\ufffd')) return text;
  const repaired = Buffer.from(bytes.subarray(start, end));
  for (let at = 0; at < repaired.length; ) {
    const size = characterSize(repaired, at);
    // No character has this byte, so Node replaces it alone.
    if (size === 0) repaired[at] = 0xff;
    at += size || 1;
  }
  return repaired.toString();
}

/** The length of the valid character at `at`, or 0. */
function characterSize(bytes: Buffer, at: number): number {
  const leadingOnes = Math.clz32(~(bytes[at] as number) << 24);
  if (leadingOnes === 0) return 1;
  return isUtf8(bytes.subarray(at, at + leadingOnes)) && leadingOnes <= 4 ? leadingOnes : 0;
}

/** True only for ASCII, where bytes and characters are one. */
function spells(bytes: Buffer, start: number, end: number, text: string): boolean {
  const length = end - start;
  if (text.length !== length) return false;
  let all = 0;
  for (let index = length - 1; index >= 0; index--) {
    const byte = bytes[start + index] as number;
    if (byte !== text.charCodeAt(index)) return false;
    all |= byte;
  }
  return all < 0x80;
}

function hashOf(bytes: Buffer, start: number, end: number): number {
  let hash = 0;
  for (let at = start; at < end; at++) hash = (Math.imul(hash, 31) + (bytes[at] as number)) | 0;
  return hash ^ (hash >>> 12);
}
