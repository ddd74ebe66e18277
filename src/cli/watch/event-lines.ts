import { keyOf } from '../../api/key.ts';
import type { KubeObject } from '../../api/object.ts';
import { toError } from '../../core/errors.ts';
import { note, print } from '../output.ts';
import type { Change, Format } from './formats.ts';
import { freshnessChange } from './layout.ts';
import { compareKeys } from './order.ts';
import { type Section, summaryOf, type View } from './view.ts';

/**
 * Prints each event on stdout, and a line through `say` for each change of freshness. The objects that exist at the
 * start come first, section by section and in order, so nothing is printed until every informer has its first list.
 * While the reader is behind, events wait in the informer, which keeps only the latest for each object.
 */
export function eventLines<T extends KubeObject, S extends Section<T>>(
  sections: readonly (S & Section<T>)[],
  format: Format<S, T>,
  say: View['say'] = note,
): View {
  const informers = sections.flatMap((section) => section.informers);
  const cleanups: (() => void)[] = [];
  let started = false;
  let lastSaid: string | undefined;
  let drained: Promise<void> | undefined;

  const linesOf = (change: Change<T>, section: S): string[] => {
    try {
      return format(change, section);
    } catch (error) {
      // An object may be nested deeper than the stack allows. The others must still be printed.
      note(`error: cannot print ${change.type} ${keyOf(change.object)}: ${toError(error).message}`);
      return [];
    }
  };

  const write = (change: Change<T>, section: S): Promise<void> | undefined => {
    if (linesOf(change, section).map(print).every(Boolean)) return undefined;
    drained ??= new Promise<void>((resolve) => process.stdout.once('drain', resolve)).then(() => {
      drained = undefined;
    });
    return drained;
  };

  const writeExisting = async (): Promise<void> => {
    for (const [section, objects] of sections.map((each) => [each, inOrder<T>(each)] as const)) {
      for (const object of objects) {
        if (cleanups.length === 0) return;
        const behind = write({ type: 'ADDED', object }, section);
        if (behind) await behind;
      }
    }
  };

  const start = (): void => {
    started = true;
    let existing: Promise<void> | undefined = writeExisting().then(() => {
      existing = undefined;
    });
    for (const section of sections) {
      const show = (change: Change<T>): unknown =>
        existing ? existing.then(() => write(change, section)) : write(change, section);
      for (const informer of section.informers) {
        let listed = informer.size;
        const unsubscribe = informer.subscribe({
          // A new subscriber first hears of the objects that `writeExisting` prints.
          onAdd: (object) => (listed-- > 0 ? existing : show({ type: 'ADDED', object })),
          onUpdate: (before, object) => show({ type: 'MODIFIED', object, before }),
          onDelete: (object) => show({ type: 'DELETED', object }),
        });
        cleanups.push(unsubscribe);
      }
    }
  };

  const onFreshness = (): void => {
    if (!started && informers.every(({ freshness }) => freshness.state !== 'syncing')) start();
    const line = freshnessChange(summaryOf(sections));
    if (line !== lastSaid) say(line);
    lastSaid = line;
  };

  lastSaid = freshnessChange(summaryOf(sections));
  cleanups.push(...informers.map((informer) => informer.onFreshness(onFreshness)));
  return {
    say,
    close(): void {
      for (const cleanup of cleanups.splice(0)) cleanup();
    },
  };
}

/** Among equal values, the order is that of a list from the server. */
function inOrder<T extends KubeObject>(section: Section<T>): T[] {
  return section.informers
    .flatMap((informer) => informer.list())
    .map((object) => ({ object, value: section.sortValue?.(object), name: keyOf(object) }))
    .sort(compareKeys)
    .map(({ object }) => object);
}
