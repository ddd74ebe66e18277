import type { KubeObject } from '../../api/object.ts';
import type { Resource } from '../../api/resource.ts';
import type { Freshness, Informer } from '../../cache/types.ts';
import type { SortValue } from './order.ts';

/** Shows informers until it is closed. */
export interface View {
  /** Prints a line of commentary without disturbing the view. */
  say(line: string): void;
  close(): void;
}

/** What is shown of one resource. */
export interface Section<T extends KubeObject = KubeObject> {
  readonly resource: Resource;
  /** One for each object that was named, or else one for all. */
  readonly informers: readonly Informer<T>[];
  /** Absent without `--sort-by`. */
  sortValue?(object: T): SortValue;
}

export interface Summary extends Pick<Freshness, 'state' | 'since' | 'reason' | 'reconnects' | 'relists'> {
  readonly size: number;
}

const WORST_FIRST = ['stale', 'syncing', 'stopped', 'synced'];

/** A view is only as fresh as the worst of its informers. */
export function summaryOf(sections: readonly Section[]): Summary {
  const all = sections.flatMap(({ informers }) => informers.map(({ freshness, size }) => ({ ...freshness, size })));
  const total = (field: 'size' | 'reconnects' | 'relists'): number => all.reduce((sum, each) => sum + each[field], 0);
  const [worst] = all.sort(
    (a, b) => WORST_FIRST.indexOf(a.state) - WORST_FIRST.indexOf(b.state) || a.since.getTime() - b.since.getTime(),
  );
  return { ...(worst as Summary), size: total('size'), reconnects: total('reconnects'), relists: total('relists') };
}

/** Whether `stream` can be redrawn in place. */
export function isInteractive(stream: NodeJS.WriteStream): boolean {
  return stream.isTTY === true && process.env.TERM !== 'dumb';
}
