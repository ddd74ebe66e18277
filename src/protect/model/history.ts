import { formatMicros, parseMicros } from './micro-time.ts';
import type { AdmissionBucket, CellStatus } from './protector.ts';

/** Keeps a compacted bucket near 150 KB. Reservations past it lose their UID, and settle by waiting. */
export const MAX_COMPACTED_UIDS = 4096;

/** What settles as one: a pod's reservation, or all those of a bucket that name no pod. */
export interface Reservation {
  /** Changes whenever the reservation is renewed. */
  readonly key: string;
  readonly uid: string | undefined;
  /** The latest wall time at which it may have been made. */
  readonly micros: number;
}

interface Entry {
  readonly bucket: AdmissionBucket;
  readonly micros: number;
  readonly uids: Set<string>;
  anonymous: number;
}

/** When the newest reservation of a bucket was made. */
export const bucketMicros = (bucket: AdmissionBucket): number => parseMicros(bucket.endTime ?? bucket.startTime);

export function reservedIn(cell: CellStatus): number {
  return (cell.admissionHistory?.buckets ?? []).reduce((sum, { counter = 1 }) => sum + Math.max(0, counter), 0);
}

/** One cell's reservations, open for editing. A pod has one at most, however often it is reviewed. */
export class History {
  /** Oldest first. */
  #entries = new Set<Entry>();
  readonly #byUid = new Map<string, Entry>();

  constructor(cell: CellStatus | undefined) {
    for (const bucket of cell?.admissionHistory?.buckets ?? []) this.#append(bucket);
  }

  #append(bucket: AdmissionBucket): void {
    const weight = Math.max(0, bucket.counter ?? 1);
    const uids = new Set((bucket.podUID?.split(',') ?? []).filter((uid) => uid && !this.#byUid.has(uid)));
    const entry = { bucket, micros: bucketMicros(bucket), uids, anonymous: Math.max(0, weight - uids.size) };
    this.#entries.add(entry);
    for (const uid of uids) this.#byUid.set(uid, entry);
  }

  /** The time stored for a pod's reservation. Each renewal raises it, so it tells one review's from another's. */
  stampOf(uid: string): number | undefined {
    return this.#byUid.get(uid)?.micros;
  }

  /** Makes or renews a pod's reservation. */
  reserve({ uid, name }: { readonly uid: string; readonly name: string }, nowMicros: number): void {
    const micros = Math.max(nowMicros, (this.stampOf(uid) ?? 0) + 1);
    this.remove(uid);
    this.#append({ startTime: formatMicros(micros), podUID: uid, podName: name });
  }

  remove(uid: string): void {
    this.#byUid.get(uid)?.uids.delete(uid);
    this.#byUid.delete(uid);
  }

  /** Removes the reservations that `settled` picks, and returns how many it picked. */
  release(settled: (reservation: Reservation) => boolean): number {
    let released = 0;
    for (const [reservation, entry] of [...this.#reservations()]) {
      if (!settled(reservation)) continue;
      released++;
      if (reservation.uid === undefined) entry.anonymous = 0;
      else this.remove(reservation.uid);
    }
    return released;
  }

  get reservations(): Reservation[] {
    return Array.from(this.#reservations(), ([reservation]) => reservation);
  }

  *#reservations(): Generator<[Reservation, Entry]> {
    for (const entry of this.#entries) {
      const { micros, anonymous, bucket } = entry;
      for (const uid of entry.uids) yield [{ key: `${uid}@${micros}`, uid, micros }, entry];
      if (anonymous > 0) yield [{ key: `${anonymous}@${bucket.startTime}@${micros}`, uid: undefined, micros }, entry];
    }
  }

  /** The names of reserved pods other than `exceptUid`, oldest first. A compacted bucket keeps no names. */
  *podNames(exceptUid: string): Generator<string> {
    for (const { bucket, uids } of this.#entries) {
      if (bucket.podName && uids.size > 0 && !uids.has(exceptUid)) yield bucket.podName;
    }
  }

  /** Leaves the newest `threshold` reservations in buckets of their own, and folds the rest into one. */
  compact(threshold: number): void {
    const live = [...this.#entries].filter((entry) => weightOf(entry) > 0);
    const singles = live.filter(({ bucket }) => bucket.counter === undefined);
    if (singles.length <= threshold) return;
    const kept = new Set(singles.slice(singles.length - threshold));
    const folded = live.filter((entry) => !kept.has(entry));
    const uids = folded.flatMap((entry) => [...entry.uids]);
    const start = folded.reduce((least, { bucket }) => Math.min(least, parseMicros(bucket.startTime)), Infinity);
    // Later than all that it takes in, so that the aggregator's wait for the bucket starts again.
    const end = folded.reduce((most, { micros }) => Math.max(most, micros), 0) + 1;
    for (const uid of uids) this.#byUid.delete(uid);
    this.#entries = new Set();
    this.#append({
      startTime: formatMicros(start),
      endTime: formatMicros(end),
      counter: folded.reduce((sum, entry) => sum + weightOf(entry), 0),
      podUID: uids.slice(-MAX_COMPACTED_UIDS).join(','),
    });
    for (const entry of kept) this.#entries.add(entry);
  }

  get buckets(): AdmissionBucket[] {
    return [...this.#entries]
      .filter((entry) => weightOf(entry) > 0)
      .map((entry) => {
        if (entry.bucket.counter === undefined) return entry.bucket;
        const { podUID: _, ...rest } = entry.bucket;
        return { ...rest, counter: weightOf(entry), ...(entry.uids.size > 0 && { podUID: [...entry.uids].join(',') }) };
      });
  }
}

const weightOf = (entry: Entry): number => entry.uids.size + entry.anonymous;
