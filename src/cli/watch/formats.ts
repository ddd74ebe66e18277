// The text of each event, for output that is not a live table.
import { Document, Scalar, visit } from 'yaml';
import type { KubeObject } from '../../api/object.ts';
import type { InformerEvent } from '../../cache/types.ts';
import type { Clock } from '../../core/clock.ts';
import { terminalSafe } from '../../core/text.ts';
import { typedName } from '../session.ts';
import { Grid } from './layout.ts';
import type { Row, TableSection } from './sections.ts';
import type { Section } from './view.ts';

export interface Change<T> {
  readonly type: InformerEvent<T>['type'];
  readonly object: T;
  readonly before?: T;
}

/** The lines for one event. */
export type Format<S extends Section = Section, T = KubeObject> = (change: Change<T>, section: S) => string[];

export const jsonFormat: Format = ({ type, object }) => [JSON.stringify({ type, object })];

export const nameFormat: Format = ({ object }, { resource }) => [typedName(resource, object.metadata.name)];

/** A document for each event, with the fields of `jsonFormat`. */
export function yamlFormat(): Format {
  let count = 0;
  return ({ type, object }) => {
    // Equal parts of an object may be one value in the cache, which must not become an alias.
    const options = { aliasDuplicateObjects: false, sortMapEntries: true, compat: 'yaml-1.1' };
    const document = new Document({ type, object }, options);
    visit(document, {
      Scalar(_, scalar): void {
        // Control characters are printed as `\u` escapes, which YAML reads back only between double quotes.
        const text = String(scalar.value).replaceAll('\n', '');
        if (terminalSafe(text) !== text) scalar.type = Scalar.QUOTE_DOUBLE;
      },
    });
    const text = document.toString({ indentSeq: false, lineWidth: 0, doubleQuotedAsJSON: true });
    return [...(count++ > 0 ? ['---'] : []), ...text.slice(0, -1).split('\n')];
  };
}

/** Rows whose columns fit the first objects seen. The header comes again whenever the resource or its columns change. */
export function rowFormat(clock: Clock, headers = true): Format<TableSection, Row> {
  const grids = new Map<TableSection, { readonly header: string; readonly grid: Grid }>();
  let lastGrid: Grid | undefined;
  return ({ type, object, before }, section) => {
    const { columns, informers } = section;
    if (before && columns.isRepeat(before, object)) return [];
    const cellsOf = (row: Row): string[] => [type, ...columns.cells(row, clock.now(), object)];
    const titles = ['EVENT', ...columns.titles(object)];
    let { header, grid } = grids.get(section) ?? {};
    if (!grid || header !== titles.join()) {
      grid = new Grid(['MODIFIED'.length]);
      grids.set(section, { header: titles.join(), grid });
      if (headers) grid.fit(titles);
      for (const informer of informers) for (const row of informer.list()) grid.fit(cellsOf(row));
    }
    const cells = cellsOf(object);
    grid.fit(cells);
    const above = headers && grid !== lastGrid ? [...(lastGrid ? [''] : []), grid.line(titles)] : [];
    lastGrid = grid;
    return [...above, grid.line(cells)];
  };
}
