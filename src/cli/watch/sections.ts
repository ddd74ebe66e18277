// Makes the informers that a watch shows.
import { isDeepStrictEqual } from 'node:util';
import type { KubeObject } from '../../api/object.ts';
import type { Resource } from '../../api/resource.ts';
import type { InformerFactory } from '../../cache/factory.ts';
import type { InformerOptions } from '../../cache/options.ts';
import { TABLE } from '../../cache/settings.ts';
import type { Informer } from '../../cache/types.ts';
import type { TableColumn, TableRow } from '../../client/codec/table.ts';
import type { Path } from '../wait/jsonpath-parser.ts';
import { type ColumnOptions, Columns } from './columns.ts';
import { type SortValue, sortValueOf } from './order.ts';
import type { Section } from './view.ts';

export interface Watched {
  readonly resource: Resource;
  /** Each gets an informer. Default: one, with the factory's selector. */
  readonly fieldSelectors?: readonly (string | undefined)[];
  readonly sortBy?: Path | undefined;
}

export interface Row extends TableRow {
  readonly sortValue?: SortValue;
}

export interface TableSection extends Section<Row> {
  readonly columns: Columns;
}

/** Holds the objects themselves. */
export function objectSection(
  factory: InformerFactory,
  { resource, fieldSelectors = [undefined], sortBy }: Watched,
  options: InformerOptions<KubeObject> & { readonly metadataOnly?: boolean },
): Section {
  const informers = fieldSelectors.map((fieldSelector) => factory.informer(resource, { ...options, fieldSelector }));
  return { resource, informers, ...(sortBy && { sortValue: (object) => sortValueOf(sortBy, object) }) };
}

/** Holds the rows of the server's Table. To sort, it reads whole objects, and keeps only the value to sort by. */
export function tableSection(factory: InformerFactory, watched: Watched, options: ColumnOptions): TableSection {
  const { resource, fieldSelectors = [undefined], sortBy } = watched;
  const transform =
    sortBy && (({ object, ...row }: TableRow): Row => ({ ...row, sortValue: sortValueOf(sortBy, object) }));
  const shape = { [TABLE]: sortBy ? 'objects' : 'cells', transform };
  const informers = fieldSelectors.map((fieldSelector) => {
    return factory.informer(resource as Resource<Row>, { ...shape, fieldSelector });
  });
  for (const informer of informers) relistOnNewColumns(informer);
  const columns = new Columns(resource, options);
  return { resource, informers, columns, ...(sortBy && { sortValue: (row) => row.sortValue }) };
}

/** After a change of a CRD's printer columns, or an upgrade of the server, the rows that are held lack the new cells. */
function relistOnNewColumns(informer: Informer<Row>): void {
  let known: readonly TableColumn[] | undefined;
  const check = ({ columns }: Row): void => {
    const changed = known !== undefined && known !== columns && !isDeepStrictEqual(known, columns);
    known = columns;
    if (!(changed && informer.list().some((row) => !isDeepStrictEqual(row.columns, columns)))) return;
    // It rejects only if the informer stops.
    informer.relist().catch(() => {});
  };
  informer.subscribe({ onAdd: check, onUpdate: (_, row) => check(row) });
}
