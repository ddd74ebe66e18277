import type { Lease } from '../../api/builtins.ts';
import { expiresAt, NOTHING_OBSERVED, observe } from '../record.ts';
import {
  type AgreedSettings,
  annotationOf,
  DAMAGED,
  HEARTBEAT_PREFIX,
  type Reading,
  readTable,
  TABLE_ANNOTATION,
  type Table,
} from './table.ts';

/** What one replica has seen of the Lease, and when on its own monotonic clock. Stored times are never used. */
export class LeaseObserver {
  readonly #settings: AgreedSettings;
  #lease: Lease | undefined;
  #observed = NOTHING_OBSERVED;
  #parsed: Reading = {};
  #reading: Reading = {};
  /** Each replica's heartbeat, and the time at which it was first seen with that value. */
  #heartbeats = new Map<string, { readonly value: string; readonly at: number }>();

  constructor(settings: AgreedSettings) {
    this.#settings = settings;
  }

  get lease(): Lease | undefined {
    return this.#lease;
  }

  get everSeen(): boolean {
    return this.#observed.spec !== undefined;
  }

  get reading(): Reading {
    return this.#reading;
  }

  /** The table, if it is one that this replica may act on. */
  get table(): Table | undefined {
    return this.#reading.disagreement ? undefined : this.#reading.table;
  }

  /** From when a new group may be founded, by the rule of a plain election. A deleted Lease must expire too. */
  get freeAt(): number {
    return expiresAt(this.#observed, this.#settings.leaseDurationMs);
  }

  /** From when the replica `id` may be evicted. */
  evictableAt(id: string): number {
    return (this.#heartbeats.get(id)?.at ?? Infinity) + this.#settings.leaseDurationMs;
  }

  /** `now` must be no earlier than the moment at which the server held this version. */
  see(lease: Lease | undefined, now: number): void {
    const holder = lease?.spec?.holderIdentity;
    const text = annotationOf(lease, TABLE_ANNOTATION);
    if (holder !== this.#lease?.spec?.holderIdentity || text !== annotationOf(this.#lease, TABLE_ANNOTATION)) {
      this.#parsed = readTable(holder, text, this.#settings);
    }
    this.#lease = lease;
    this.#observed = observe(this.#observed, lease && (lease.spec ?? {}), now);
    this.#reading = this.#parsed;
    const earlier = this.#heartbeats;
    this.#heartbeats = new Map();
    for (const { id } of this.#parsed.table?.replicas ?? []) {
      const value = annotationOf(lease, HEARTBEAT_PREFIX + id);
      const last = earlier.get(id);
      if (value === undefined) this.#reading = DAMAGED;
      else this.#heartbeats.set(id, last?.value === value ? last : { value, at: now });
    }
  }
}
