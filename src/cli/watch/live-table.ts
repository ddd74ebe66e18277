import { styleText } from 'node:util';
import { type Clock, every } from '../../core/clock.ts';
import { terminalSafe } from '../../core/text.ts';
import { createLogUpdate } from '../../vendor/log-update.ts';
import { interceptNotes } from '../output.ts';
import { readKeys } from './keyboard.ts';
import { clip, freshnessStatus, Grid, wrap } from './layout.ts';
import type { Row, TableSection } from './sections.ts';
import { SortedRows } from './sorted-rows.ts';
import { summaryOf, type View } from './view.ts';
import { type Layout, type Move, moved, type Place, type Slice, viewportAt } from './viewport.ts';

const FRAME_MS = 50;
const MAX_STATUS_LINES = 3;
const STATE_COLORS = { synced: 'green', syncing: 'yellow', stale: 'red', stopped: 'gray' } as const;
const CLEAR_SCREEN = '\u001b[H\u001b[J';
const KEYS_HINT = '(arrows, PgUp/PgDn, Home/End; q quits)';

export interface LiveTableOptions {
  readonly clock: Clock;
  readonly terminal: NodeJS.WriteStream;
  /** Without it, the table does not scroll. */
  readonly keyboard?: NodeJS.ReadStream | undefined;
  /** Default: true. */
  readonly headers?: boolean | undefined;
}

interface Table {
  readonly section: TableSection;
  readonly rows: SortedRows<Row>;
  titles: string;
  grid: Grid;
}

/** Tables that are redrawn in place, over a line that says whether to believe them. Only rows in view are formatted. */
export class LiveTable implements View {
  readonly #tables: readonly Table[];
  readonly #options: LiveTableOptions;
  readonly #update: ReturnType<typeof createLogUpdate>;
  readonly #cleanups: (() => unknown)[];
  #place: Place = 'home';
  #size: { readonly width: number; readonly height: number };
  #cancelFrame: (() => void) | undefined;

  constructor(sections: readonly TableSection[], options: LiveTableOptions) {
    const { clock, terminal, keyboard } = options;
    this.#options = options;
    this.#size = sizeOf(terminal);
    this.#tables = sections.map((section) => ({ section, rows: new SortedRows(), titles: '', grid: new Grid([]) }));
    // With the cursor left visible, raw mode is all that there is to restore.
    this.#update = createLogUpdate(withSize(terminal), { showCursor: true });
    const redraw = (): void => this.#redraw();
    const resized = (): void => this.#resized();
    terminal.on('resize', resized);
    this.#cleanups = [
      ...this.#tables.flatMap((table) => this.#follow(table)),
      every(clock, 1000, redraw),
      interceptNotes((write) => this.#above(write)),
      () => terminal.off('resize', resized),
    ];
    const resumed = (): void => {
      this.#update.done();
      redraw();
    };
    if (keyboard) this.#cleanups.push(readKeys(keyboard, { move: (move) => this.#move(move), resumed }));
  }

  say(line: string): void {
    this.#above(() => this.#options.terminal.write(`${terminalSafe(line)}\n`));
  }

  /** Leaves the last frame on the screen, unless there never was anything to show. */
  close(): void {
    for (const cleanup of this.#cleanups) cleanup();
    this.#draw();
    if (summaryOf(this.#tables.map(({ section }) => section)).state === 'syncing') this.#update.clear();
    this.#update.done();
  }

  #follow({ section, rows }: Table): (() => void)[] {
    const set = (row: Row): void => {
      rows.set(row, section.sortValue?.(row));
      this.#redraw();
    };
    const onDelete = (row: Row): void => {
      rows.delete(row);
      this.#redraw();
    };
    return section.informers.flatMap((informer) => [
      informer.subscribe({ onAdd: set, onUpdate: (_, row) => set(row), onDelete }),
      informer.onFreshness(() => this.#redraw()),
    ]);
  }

  #above(write: () => void): void {
    this.#update.clear();
    write();
    this.#draw();
  }

  #move(move: Move): void {
    this.#place = moved(this.#place, move, this.#measure().layout);
    this.#redraw();
  }

  #resized(): void {
    const { terminal } = this.#options;
    const before = this.#size;
    this.#size = sizeOf(terminal);
    if (this.#size.width < before.width || this.#size.height < before.height) {
      // The terminal has wrapped or dropped lines of the last frame, so it is no longer known where that begins.
      terminal.write(CLEAR_SCREEN);
      this.#update.done();
    }
    this.#redraw();
  }

  #redraw(): void {
    this.#cancelFrame ??= this.#options.clock.after(FRAME_MS, () => this.#draw());
  }

  /** The status goes under the rows. The cursor takes one line, and so does the position if the rows do not all fit. */
  #measure(): { layout: Layout; status: string[]; isStale: boolean } {
    const { clock, headers = true } = this.#options;
    const summary = summaryOf(this.#tables.map(({ section }) => section));
    const status = wrap(freshnessStatus(summary, clock.now()), this.#size.width, MAX_STATUS_LINES);
    const tables = this.#tables.map(({ rows }) => rows.entries());
    const height = this.#size.height - status.length - 1;
    const { shown, total } = viewportAt('home', { tables, headers, height });
    return {
      layout: { tables, headers, height: shown < total ? height - 1 : height },
      status: status.map((line) => this.#styled(STATE_COLORS[summary.state], line)),
      isStale: summary.state === 'stale',
    };
  }

  #draw(): void {
    this.#cancelFrame?.();
    this.#cancelFrame = undefined;
    const { layout, status, isStale } = this.#measure();
    const { top, shown, total, slices } = viewportAt(this.#place, layout);
    const body = slices.map((slice) => this.#linesOf(slice, layout.headers, isStale).join('\n'));
    const position = `rows ${top + 1}-${top + shown} of ${total}${this.#options.keyboard ? ` ${KEYS_HINT}` : ''}`;
    const lines = [
      ...(shown > 0 ? [body.join(layout.headers ? '\n\n' : '\n')] : []),
      ...(shown > 0 && shown < total ? [this.#styled('inverse', clip(position, this.#size.width))] : []),
      ...status,
    ];
    this.#update(lines.join('\n'));
  }

  #linesOf({ table: index, start, end }: Slice, headers: boolean, isStale: boolean): string[] {
    const table = this.#tables[index] as Table;
    const { columns } = table.section;
    const rows = table.rows
      .entries()
      .slice(start, end)
      .map(({ row }) => row);
    const [first] = rows as [Row];
    const titles = columns.titles(first);
    if (table.titles !== titles.join()) Object.assign(table, { titles: titles.join(), grid: new Grid([]) });
    const now = this.#options.clock.now();
    const cells = rows.map((row) => columns.cells(row, now, first));
    for (const row of headers ? [titles, ...cells] : cells) table.grid.fit(row);
    const lineOf = (row: readonly string[]): string => clip(table.grid.line(row), this.#size.width);
    const lines = cells.map((row) => (isStale ? this.#styled('dim', lineOf(row)) : lineOf(row)));
    return headers ? [this.#styled('bold', lineOf(titles)), ...lines] : lines;
  }

  #styled(style: Parameters<typeof styleText>[0], text: string): string {
    return this.#options.terminal.hasColors() ? styleText(style, text) : text;
  }
}

/** For log-update, which would draw nothing on a terminal of zero rows. */
function withSize(terminal: NodeJS.WriteStream): NodeJS.WritableStream {
  const sized = {
    isTTY: terminal.isTTY,
    write: (text: string): boolean => terminal.write(text),
    get columns(): number {
      return sizeOf(terminal).width;
    },
    get rows(): number {
      return sizeOf(terminal).height;
    },
  };
  return sized as unknown as NodeJS.WritableStream;
}

/** A terminal that reports no size, as under `docker run -t`, reports zero. */
function sizeOf({ columns, rows }: NodeJS.WriteStream): { width: number; height: number } {
  return { width: columns || 80, height: rows || 24 };
}
