import type { KubeObject } from '../api/object.ts';
import type { Unconfirmed } from './read-check.ts';

/** Something that must end before its author goes on. */
export type Blocker = Pick<Unconfirmed, 'confirmed' | 'describe'>;

/** For a run that is to be made again at once. */
export function noWait(reason: string): Blocker {
  return { confirmed: Promise.resolve(), describe: () => reason };
}

/** A blocker that its maker ends. */
export interface OpenBlocker extends Blocker {
  readonly end: () => void;
}

export function openBlocker(describe: () => string): OpenBlocker {
  let end = (): void => {};
  const confirmed = new Promise<void>((resolve) => {
    end = resolve;
  });
  return { confirmed, describe, end };
}

/** A write whose watch event, its echo, may still come. */
export interface Written {
  readonly uid: string;
  /** Undefined for a deletion. */
  readonly resourceVersion: string | undefined;
  readonly statusOnly: boolean;
}

/** The tracker's record of one writer, such as a controller's key: its writes from being sent until their echoes are back. */
export class Author {
  /** Its calls that are under way, and its writes whose outcome a cache has yet to learn. */
  readonly blockers = new Set<Blocker>();
  readonly #onIdle: () => void;
  readonly #expected = new Map<string, Written>();
  /** Expected echoes that have come, and are kept until `#deferred`, which may hold their events, has run. */
  readonly #arrived: string[] = [];
  readonly #deferred: (() => void)[] = [];
  #sending = 0;

  constructor(onIdle: () => void) {
    this.#onIdle = onIdle;
  }

  get expectsEchoes(): boolean {
    return this.#expected.size > 0;
  }

  get isIdle(): boolean {
    return this.#sending + this.#expected.size + this.blockers.size === 0;
  }

  /** Calls `judge` once no write is on its way, since an echo can arrive before the answer that identifies it. */
  whenAnswered(judge: () => void): void {
    if (this.#sending > 0) this.#deferred.push(judge);
    else judge();
  }

  /** The write that caused a watch event, if it was this author's. */
  writeOf({ metadata: { uid, resourceVersion } }: KubeObject, deleted: boolean): Written | undefined {
    return this.#expected.get(idOf(uid, resourceVersion)) ?? (deleted ? this.#expected.get(idOf(uid)) : undefined);
  }

  block(blocker: Blocker): void {
    this.blockers.add(blocker);
    void blocker.confirmed.then(() => {
      this.blockers.delete(blocker);
      this.#settle();
    });
  }

  /** For the tracker. Each call is followed by one of `answered`. */
  sending(): void {
    this.#sending++;
  }

  /** For the tracker. `watched` resolves once the watches have brought the write's event. */
  answered(written: Written | undefined, watched: Promise<unknown> | undefined): void {
    const id = written && idOf(written.uid, written.resourceVersion);
    if (id && watched && !this.#expected.has(id)) {
      this.#expected.set(id, written);
      void watched.then(() => {
        this.#arrived.push(id);
        this.#settle();
      });
    }
    this.#sending--;
    this.#settle();
  }

  #settle(): void {
    if (this.#sending > 0) return;
    for (const judge of this.#deferred.splice(0)) judge();
    for (const id of this.#arrived.splice(0)) this.#expected.delete(id);
    if (this.isIdle) this.#onIdle();
  }
}

function idOf(uid: string, resourceVersion = 'deleted'): string {
  return `${uid} ${resourceVersion}`;
}
