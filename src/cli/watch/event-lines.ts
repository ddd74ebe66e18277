import type { KubeObject } from '../../api/object.ts';
import type { Informer, InformerEvent } from '../../cache/types.ts';
import type { Clock } from '../../core/clock.ts';
import { note, print } from '../output.ts';
import type { Column } from './columns.ts';
import { cellsOf, freshnessChange, Grid } from './layout.ts';
import type { View } from './view.ts';

/** The lines for one event. */
export type Format = (type: InformerEvent<KubeObject>['type'], object: KubeObject) => string[];

export const jsonFormat: Format = (type, object) => [JSON.stringify({ type, object })];

/** Rows under one header, whose columns fit the first objects seen. */
export function rowFormat(informer: Informer<KubeObject>, columns: readonly Column[], clock: Clock): Format {
  const grid = new Grid(['MODIFIED'.length, ...columns.map(({ width = 0 }) => width)]);
  let header: string[] | undefined = ['EVENT', ...columns.map(({ title }) => title)];
  const rowOf = (type: string, object: KubeObject): string[] => [type, ...cellsOf(columns, object, clock.now())];
  return (type, object) => {
    const rows = header ? [header, rowOf(type, object)] : [rowOf(type, object)];
    if (header) {
      for (const other of informer.list()) grid.fit(rowOf(type, other));
      header = undefined;
    }
    for (const row of rows) grid.fit(row);
    return rows.map((row) => grid.line(row));
  };
}

/**
 * One line on stdout an event, and one through `say` for each change of freshness.
 * While the reader is behind, events wait in the informer, which keeps only the latest for each object.
 */
export function eventLines(informer: Informer<KubeObject>, format: Format, say: View['say'] = note): View {
  const write = (...event: Parameters<Format>): Promise<void> | undefined => {
    if (
      format(...event)
        .map(print)
        .every(Boolean)
    )
      return undefined;
    return new Promise((resolve) => process.stdout.once('drain', resolve));
  };
  const cleanups = [
    informer.subscribe({
      onAdd: (object) => write('ADDED', object),
      onUpdate: (_, object) => write('MODIFIED', object),
      onDelete: (object) => write('DELETED', object),
    }),
    informer.onFreshness((freshness) => say(freshnessChange(freshness, informer.size))),
  ];
  return {
    say,
    close(): void {
      for (const cleanup of cleanups) cleanup();
    },
  };
}
