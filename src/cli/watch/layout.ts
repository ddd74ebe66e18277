import type { KubeObject } from '../../api/object.ts';
import type { Freshness } from '../../cache/types.ts';
import { terminalSafe } from '../../core/text.ts';
import stringWidth from '../../vendor/string-width.ts';
import { age, type Column } from './columns.ts';

const GAP = 3;
/** A longer cell pushes the rest of its own row along, but does not widen the column for all. */
const MAX_COLUMN = 70;

export function cellsOf(columns: readonly Column[], object: KubeObject, now: number): string[] {
  return columns.map((column) => terminalSafe(String(column.cell(object, now) ?? '')) || '-');
}

/** Lines up cells. Its columns only ever widen, so that rows do not jump as objects come and go. */
export class Grid {
  readonly #widths: number[];

  constructor(widths: readonly number[]) {
    this.#widths = [...widths];
  }

  fit(cells: readonly string[]): void {
    for (const [index, cell] of cells.entries()) {
      this.#widths[index] = Math.max(this.#widths[index] ?? 0, Math.min(MAX_COLUMN, stringWidth(cell)));
    }
  }

  line(cells: readonly string[]): string {
    const padding = (cell: string, index: number): number =>
      Math.max(0, (this.#widths[index] ?? 0) - stringWidth(cell));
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
  if (head === text && stringWidth(text) <= width) return text;
  let kept = '';
  let used = 0;
  for (const { segment } of graphemes.segment(head)) {
    used += stringWidth(segment);
    if (used >= width) break;
    kept += segment;
  }
  return `${kept}…`;
}

/** A line for a log, at the moment that the state or its reason changes. */
export function freshnessChange({ state, reason }: Freshness, size: number): string {
  return state === 'synced' ? `synced: ${counted(size, 'object')}` : `${state}${reason ? `: ${reason}` : ''}`;
}

/** The line under the live table. */
export function freshnessStatus(freshness: Freshness, size: number, shown: number, now: number): string {
  const { state, since, reason, reconnects, relists } = freshness;
  const why = reason ? `: ${terminalSafe(reason)}` : '';
  if (state === 'stale') return `STALE for ${age(now - since.getTime())}${why}`;
  if (state !== 'synced') return `${state}${why}`;
  const count = shown < size ? `the ${shown} latest to change of ${size} objects` : counted(size, 'object');
  const history = [reconnects && counted(reconnects, 'reconnect'), relists && counted(relists, 'relist')];
  return `synced: ${[count, ...history.filter(Boolean)].join(', ')}`;
}

function counted(count: number, noun: string): string {
  return `${count} ${noun}${count === 1 ? '' : 's'}`;
}
