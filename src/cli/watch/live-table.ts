import { styleText } from 'node:util';
import type { KubeObject } from '../../api/object.ts';
import type { Informer } from '../../cache/types.ts';
import { type Clock, every } from '../../core/clock.ts';
import { terminalSafe } from '../../core/text.ts';
import { createLogUpdate } from '../../vendor/log-update.ts';
import type { Column } from './columns.ts';
import { cellsOf, clip, freshnessStatus, Grid } from './layout.ts';
import { RecentObjects } from './recent.ts';
import type { View } from './view.ts';

const FRAME_MS = 50;
const STATE_COLORS = { synced: 'green', syncing: 'yellow', stale: 'red', stopped: 'gray' } as const;

/** A table that is redrawn in place, over a line that says whether to believe it. */
export class LiveTable implements View {
  readonly #informer: Informer<KubeObject>;
  readonly #columns: readonly Column[];
  readonly #clock: Clock;
  readonly #terminal: NodeJS.WriteStream;
  readonly #recent: RecentObjects;
  readonly #grid: Grid;
  readonly #update: ReturnType<typeof createLogUpdate>;
  readonly #cleanups: (() => unknown)[];
  #cancelFrame: (() => void) | undefined;

  constructor(informer: Informer<KubeObject>, columns: readonly Column[], clock: Clock, terminal: NodeJS.WriteStream) {
    this.#informer = informer;
    this.#columns = columns;
    this.#clock = clock;
    this.#terminal = terminal;
    this.#grid = new Grid(columns.map(({ width = 0 }) => width));
    this.#recent = new RecentObjects(informer);
    // Hiding the cursor would need signal handlers to bring it back, and the command has its own.
    this.#update = createLogUpdate(terminal, { showCursor: true });
    const redraw = (): void => {
      this.#cancelFrame ??= clock.after(FRAME_MS, () => this.#draw());
    };
    const changed = (object: KubeObject): void => {
      this.#recent.changed(object);
      redraw();
    };
    const onDelete = (object: KubeObject): void => {
      this.#recent.deleted(object);
      redraw();
    };
    terminal.on('resize', redraw);
    this.#cleanups = [
      informer.subscribe({ onAdd: changed, onUpdate: (_, after) => changed(after), onDelete }),
      informer.onFreshness(redraw),
      every(clock, 1000, redraw),
      () => terminal.off('resize', redraw),
    ];
  }

  say(line: string): void {
    this.#update.clear();
    this.#terminal.write(`${terminalSafe(line)}\n`);
    this.#draw();
  }

  /** Leaves the last frame on the screen, unless there never was anything to show. */
  close(): void {
    for (const cleanup of this.#cleanups) cleanup();
    this.#draw();
    if (this.#informer.freshness.state === 'syncing') this.#update.clear();
    this.#update.done();
  }

  #draw(): void {
    this.#cancelFrame?.();
    this.#cancelFrame = undefined;
    // A terminal that reports no size, as under `docker run -t`, reports zero.
    const width = this.#terminal.columns || 80;
    const height = this.#terminal.rows || 24;
    const now = this.#clock.now();
    const { freshness, size } = this.#informer;
    // The reason may take up to three lines. The header and the cursor take one each.
    const statusLines = freshness.state === 'synced' ? 1 : 3;
    const rows = this.#recent.pick(Math.max(0, height - statusLines - 2));
    const cells = [this.#columns.map(({ title }) => title), ...rows.map((row) => cellsOf(this.#columns, row, now))];
    for (const row of cells) this.#grid.fit(row);
    const [header = '', ...lines] = cells.map((row) => clip(this.#grid.line(row), width));
    const status = clip(freshnessStatus(freshness, size, rows.length, now), width * statusLines);
    const body = freshness.state === 'stale' ? lines.map((line) => this.#styled('dim', line)) : lines;
    this.#update(
      [this.#styled('bold', header), ...body, this.#styled(STATE_COLORS[freshness.state], status)].join('\n'),
    );
  }

  #styled(style: Parameters<typeof styleText>[0], text: string): string {
    return this.#terminal.hasColors() ? styleText(style, text) : text;
  }
}
