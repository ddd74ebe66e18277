// Turns the rows of the server's Table into the text that kubectl prints for them.
import { isDeepStrictEqual } from 'node:util';
import { qualifiedName, type Resource } from '../../api/resource.ts';
import type { TableColumn, TableRow } from '../../client/codec/table.ts';
import { terminalSafe } from '../../core/text.ts';
import { typedName } from '../session.ts';
import { advanced, kubectlAge } from './ages.ts';

export interface ColumnOptions {
  readonly wide?: boolean | undefined;
  readonly showNamespace?: boolean | undefined;
  /** Write names as `pod/web-0`. */
  readonly showKind?: boolean | undefined;
  /** The labels that each get a column. */
  readonly labelColumns?: readonly string[] | undefined;
  readonly showLabels?: boolean | undefined;
  /** For a script that splits lines on spaces: NAME leads for every kind, no cell is empty, and RESTARTS is a number. */
  readonly forScripts?: boolean | undefined;
}

/** For a server that gives no Table. */
const NAME_AND_AGE: readonly TableColumn[] = [
  { name: 'Name', type: 'string', format: 'name', wide: false },
  { name: 'Age', type: 'date', format: '', wide: false },
];

/** A CRD gives its ages the type `date`. The built-in kinds call theirs strings. */
const AGE_COLUMNS = ['Age', 'Last Seen', 'First Seen', 'Last Schedule'];
/** As in a pod's `3 (5m ago)`. */
const LAST_RESTART = /(?<=^\d+) \((\w+) ago\)$/;

/** The columns of one resource. Every text that it gives is safe for a terminal. */
export class Columns {
  readonly #resource: Resource;
  readonly #options: ColumnOptions;

  constructor(resource: Resource, options: ColumnOptions) {
    this.#resource = resource;
    this.#options = options;
  }

  titles(row: TableRow): string[] {
    const { showNamespace, labelColumns = [], showLabels, forScripts } = this.#options;
    return [
      ...(showNamespace ? ['Namespace'] : []),
      ...(forScripts ? ['Name'] : []),
      ...columnsOf(row).flatMap((column) => (this.#shows(column) ? column.name : [])),
      ...labelColumns.map((label) => label.slice(label.lastIndexOf('/') + 1)),
      ...(showLabels ? ['Labels'] : []),
    ].map((title) => terminalSafe(title.toUpperCase()));
  }

  /** The cells of `row` at the wall time `now`, to stand under the titles of the row `under`. */
  cells(row: TableRow, now: number, under: TableRow = row): string[] {
    const { showNamespace, labelColumns = [], showLabels, forScripts } = this.#options;
    const labels = new Map(Object.entries(row.metadata.labels ?? {}));
    const own = columnsOf(row);
    const cell = (column: TableColumn, at: number): string =>
      this.#cell(row, own[at]?.name === column.name ? at : own.findIndex(({ name }) => name === column.name), now);
    const pairs = (): string[] => [...labels.keys()].sort().map((key) => `${key}=${labels.get(key)}`);
    return [
      ...(showNamespace ? [row.metadata.namespace ?? ''] : []),
      ...(forScripts ? [this.#name(row.metadata.name)] : []),
      ...columnsOf(under).flatMap((column, at) => (this.#shows(column) ? cell(column, at) : [])),
      ...labelColumns.map((label) => labels.get(label) ?? ''),
      ...(showLabels ? [pairs().join() || '<none>'] : []),
    ].map((text) => terminalSafe(text.replace(/[\n\r\f].*/s, '...')) || (forScripts ? '-' : ''));
  }

  /**
   * Whether a relist has only brought the same version again, with later ages or under other columns.
   * The version alone does not show that, because a restored etcd gives out versions a second time.
   */
  isRepeat(before: TableRow, after: TableRow): boolean {
    if (!isDeepStrictEqual(before.metadata, after.metadata)) return false;
    const timeless = (row: TableRow): unknown[] =>
      row.columns.map((column, at) => this.#isAge(row, column) || textOf(row.cells[at]).replace(LAST_RESTART, ''));
    return !isDeepStrictEqual(before.columns, after.columns) || isDeepStrictEqual(timeless(before), timeless(after));
  }

  #shows({ wide, format }: TableColumn): boolean {
    if (format === 'name' && this.#options.forScripts) return false;
    return !wide || this.#options.wide === true;
  }

  #name(name: string): string {
    return this.#options.showKind ? typedName(this.#resource, name) : name;
  }

  #cell(row: TableRow, at: number, now: number): string {
    const column = columnsOf(row)[at];
    if (!column) return '';
    const createdAt = Date.parse(row.metadata.creationTimestamp ?? '');
    const isPlain = row.columns.length === 0;
    const text = isPlain ? row.metadata.name : textOf(row.cells[at]);
    if (column.format === 'name') return this.#name(text);
    if (isPlain) return Number.isNaN(createdAt) ? '<unknown>' : kubectlAge(now - createdAt);
    const elapsedMs = now - row.receivedAt;
    if (column.name === 'Restarts') {
      const { forScripts } = this.#options;
      return text.replace(LAST_RESTART, (_, since) => (forScripts ? '' : ` (${advanced(since, elapsedMs)} ago)`));
    }
    if (!this.#isAge(row, column)) return text;
    return advanced(text, elapsedMs, (column.name === 'Age' && row.receivedAt - createdAt) || 0);
  }

  #isAge(row: TableRow, { name, type }: TableColumn): boolean {
    if (name === 'Duration' && qualifiedName(this.#resource) === 'jobs.batch') return !isCompleteJob(row);
    return type === 'date' || AGE_COLUMNS.includes(name);
  }
}

function columnsOf({ columns }: TableRow): readonly TableColumn[] {
  return columns.length > 0 ? columns : NAME_AND_AGE;
}

/** The server counts a Job's duration up to its completion, or else up to now. Before 1.30 it gives no status. */
function isCompleteJob({ columns, cells }: TableRow): boolean {
  const cell = (title: string): string => textOf(cells[columns.findIndex(({ name }) => name === title)]);
  return cell('Status') ? cell('Status') === 'Complete' : /^(\d+)\/\1\b/.test(cell('Completions'));
}

/** As Go prints a cell. */
function textOf(value: unknown): string {
  if (typeof value !== 'object' || value === null) return String(value ?? '');
  if (Array.isArray(value)) return `[${value.map(textOf).join(' ')}]`;
  const pairs = Object.entries(value).map(([key, item]) => `${key}:${textOf(item)}`);
  return `map[${pairs.join(' ')}]`;
}
