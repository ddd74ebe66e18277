import { terminalSafe } from '../../core/text.ts';
import stringWidth from '../../vendor/string-width.ts';
import { age } from './ages.ts';
import type { Summary } from './view.ts';

const GAP = 3;
/** A longer cell pushes the rest of its own row along, but does not widen the column for all. */
const MAX_COLUMN = 70;

/** In terminal cells. Almost every text is ASCII, which needs no segmenting. */
function widthOf(text: string): number {
  return /^[ -~]*$/.test(text) ? text.length : stringWidth(text);
}

/** Lines up cells. Its columns only ever widen, so that rows do not jump as objects come and go. */
export class Grid {
  readonly #widths: number[];

  constructor(widths: readonly number[]) {
    this.#widths = [...widths];
  }

  fit(cells: readonly string[]): void {
    for (const [index, cell] of cells.entries()) {
      this.#widths[index] = Math.max(this.#widths[index] ?? 0, Math.min(MAX_COLUMN, widthOf(cell)));
    }
  }

  line(cells: readonly string[]): string {
    const padding = (cell: string, index: number): number => Math.max(0, (this.#widths[index] ?? 0) - widthOf(cell));
    return cells
      .map((cell, index) => cell + ' '.repeat(padding(cell, index) + GAP))
      .join('')
      .trimEnd();
  }
}

const graphemes = new Intl.Segmenter();

/** `text`, cut to `width` terminal cells. */
export function clip(text: string, width: number): string {
  const head = text.slice(0, width * 16);
  if (head === text && widthOf(text) <= width) return text;
  let kept = '';
  let used = 0;
  for (const { segment } of graphemes.segment(head)) {
    used += widthOf(segment);
    if (used >= width) break;
    kept += segment;
  }
  return `${kept}…`;
}

/** `text` on at most `most` lines of `width` cells. */
export function wrap(text: string, width: number, most: number): string[] {
  if (most === 1 || clip(text, width) === text) return [clip(text, width)];
  const line = clip(text, width).slice(0, -1);
  return [line, ...wrap(text.slice(line.length), width, most - 1)];
}

/** A line for a log, at the moment that the state or its reason changes. */
export function freshnessChange({ state, reason, size }: Summary): string {
  return state === 'synced' ? `synced: ${counted(size, 'object')}` : `${state}${reason ? `: ${reason}` : ''}`;
}

/** The line under the live table. */
export function freshnessStatus({ state, since, reason, size, reconnects, relists }: Summary, now: number): string {
  const why = reason ? `: ${terminalSafe(reason)}` : '';
  if (state === 'stale') return `STALE for ${age(now - since.getTime())}${why}`;
  if (state !== 'synced') return `${state}${why}`;
  const history = [reconnects && counted(reconnects, 'reconnect'), relists && counted(relists, 'relist')];
  return `synced: ${[counted(size, 'object'), ...history.filter(Boolean)].join(', ')}`;
}

function counted(count: number, noun: string): string {
  return `${count} ${noun}${count === 1 ? '' : 's'}`;
}
