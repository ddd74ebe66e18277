// Reads the server's Table, which is what `kubectl get` prints, as one object for each row.
import { isDeepStrictEqual } from 'node:util';
import type { KubeObject } from '../../api/object.ts';
import { qualifiedName, type Resource } from '../../api/resource.ts';
import { systemClock } from '../../core/clock.ts';
import { DecodeError } from '../../core/errors.ts';
import { deepFreeze } from '../../core/freeze.ts';
import { Carry } from './carry.ts';
import type { Codec, ListMeta, StreamDecoder, TableContent } from './codec.ts';
import { JsonWatchDecoder } from './json.ts';
import { JsonListDecoder } from './json-list.ts';
import { type Fields, isRecord, metadataOf, parseJson } from './wire.ts';

export interface TableColumn {
  readonly name: string;
  readonly type: string;
  /** `name` marks the column that holds the object's name. */
  readonly format: string;
  /** Shown only with `-o wide`. */
  readonly wide: boolean;
}

/** Its metadata is the object's identity, creation time and labels. */
export interface TableRow extends KubeObject {
  /** Empty, like the cells, if the server sent a plain object. */
  readonly columns: readonly TableColumn[];
  readonly cells: readonly unknown[];
  /** The wall time in milliseconds at which the ages in the cells were right. */
  readonly receivedAt: number;
  /** The whole object, if it was asked for. */
  readonly object?: unknown;
}

const ACCEPT = [...['v1', 'v1beta1'].map((v) => `application/json;as=Table;v=${v};g=meta.k8s.io`), 'application/json'];
const NO_COLUMNS: readonly TableColumn[] = Object.freeze([]);

export function tableCodec(resource: Resource, content: TableContent): Omit<Codec<TableRow>, 'status'> {
  return {
    encoding: 'json',
    query: content === 'objects' ? { includeObject: 'Object' } : {},
    // Kubernetes 1.29 breaks the watch when it has to make a row of this kind's bookmark. 1.34 does not.
    avoidsBookmarks: qualifiedName(resource) === 'replicationcontrollers',
    accept: () => ACCEPT.join(),
    list: () => new TableListDecoder(new RowReader(resource, content)),
    watch: () => {
      const rows = new RowReader(resource, content);
      return new JsonWatchDecoder(
        (payload) => rows.event(payload),
        (payload) => rows.bookmark(payload),
      );
    },
  };
}

/** Reads the rows of one response. A watch names its columns only in its first event, which may be a bookmark. */
class RowReader {
  readonly #resource: Resource;
  readonly #content: TableContent;
  #columns = NO_COLUMNS;

  constructor(resource: Resource, content: TableContent) {
    this.#resource = resource;
    this.#content = content;
  }

  /** Whether `payload` is a Table. If so, its columns hold for the rows that follow. */
  open(payload: unknown): payload is Fields {
    // A custom resource may be called Table too.
    if (!(isRecord(payload) && payload.kind === 'Table' && `${payload.apiVersion}`.startsWith('meta.k8s.io/'))) {
      return false;
    }
    const columns = recordsOf(payload.columnDefinitions).map(({ name, type, format, priority }) => {
      return { name: `${name}`, type: `${type}`, format: `${format}`, wide: Boolean(priority) };
    });
    if (columns.length > 0 && !isDeepStrictEqual(columns, this.#columns)) this.#columns = deepFreeze(columns);
    return true;
  }

  event(payload: unknown): TableRow {
    return this.open(payload) ? this.row(recordsOf(payload.rows)[0]) : this.plain(payload);
  }

  /** The annotation that ends a streaming list is on the object of the bookmark's one row. */
  bookmark(payload: unknown): unknown {
    return this.open(payload) ? (recordsOf(payload.rows)[0]?.object ?? payload) : payload;
  }

  row(row: unknown): TableRow {
    if (!(isRecord(row) && Array.isArray(row.cells))) throw new DecodeError('the server sent a Table without cells');
    return this.#rowOf(row.object, this.#columns, row.cells);
  }

  plain(object: unknown): TableRow {
    return this.#rowOf(object, NO_COLUMNS, []);
  }

  #rowOf(object: unknown, columns: readonly TableColumn[], cells: readonly unknown[]): TableRow {
    const { name, namespace, uid, resourceVersion, creationTimestamp, labels } = metadataOf(object);
    const metadata = { name, namespace, uid, resourceVersion, creationTimestamp, labels };
    const row = { metadata, columns, cells, receivedAt: systemClock.now() } as TableRow;
    if (this.#content === 'cells') return deepFreeze(row);
    const { apiVersion, kind } = this.#resource;
    return deepFreeze({ ...row, object: { ...(object as Fields), apiVersion, kind } });
  }
}

/** No string can hold this, since its quotes would be escaped. */
const LIST_KEY = /"(rows|items)"\s*:/;

/** Reads the columns, which come before the rows, and then gives the rows to the decoder of lists as its items. */
class TableListDecoder implements StreamDecoder<TableRow, ListMeta> {
  readonly #rows: RowReader;
  readonly #head = new Carry();
  #items: JsonListDecoder<TableRow> | undefined;

  constructor(rows: RowReader) {
    this.#rows = rows;
  }

  push(chunk: Buffer): TableRow[] {
    if (this.#items) return this.#items.push(chunk);
    this.#head.add(chunk, 0, chunk.length);
    const bytes = this.#head.peek();
    // Latin-1 has one character for each byte, so the match's index is an offset.
    const key = LIST_KEY.exec(bytes.toString('latin1'));
    if (!key) return [];
    const head = `${bytes.toString('utf8', 0, key.index)}"items":`;
    const isTable = key[1] === 'rows' && this.#rows.open(parseJson(`${head}null}`));
    this.#items = new JsonListDecoder((item) => (isTable ? this.#rows.row(item) : this.#rows.plain(item)));
    return this.#items.push(Buffer.concat([Buffer.from(head), bytes.subarray(key.index + key[0].length)]));
  }

  end(): ListMeta {
    if (this.#items) return this.#items.end();
    // The decoder of lists tells a body that stopped short from one that is no list.
    const rest = new JsonListDecoder((item) => item);
    rest.push(this.#head.take());
    return rest.end();
  }
}

function recordsOf(value: unknown): Fields[] {
  return Array.isArray(value) ? value.filter(isRecord) : [];
}
