// Which rows of one or more stacked tables are on the screen.
import type { SortKey } from './order.ts';
import { indexOf } from './sorted-rows.ts';

export type Move = 'up' | 'down' | 'pageUp' | 'pageDown' | 'home' | 'end';

/** The top row, named by its key so that it stays there as others come and go; or an end, which the view sticks to. */
export type Place = 'home' | 'end' | { readonly table: number; readonly key: SortKey };

export interface Layout {
  readonly tables: readonly (readonly SortKey[])[];
  /** The lines for rows and headers. */
  readonly height: number;
  /** Each table in view has its header, and a blank line between it and the one before. */
  readonly headers: boolean;
}

/** The rows from `start` up to `end` of one table. */
export interface Slice {
  readonly table: number;
  readonly start: number;
  readonly end: number;
}

export interface Viewport {
  /** The number of rows above it, in all tables. */
  readonly top: number;
  readonly shown: number;
  readonly total: number;
  readonly slices: readonly Slice[];
}

export function viewportAt(place: Place, layout: Layout): Viewport {
  const sizes = layout.tables.map(({ length }) => length);
  const total = sum(sizes);
  const top = Math.min(topOf(place, layout), total - rowsIn(slicesOf([...sizes].reverse(), 0, layout)));
  const slices = slicesOf(sizes, top, layout);
  return { top, shown: rowsIn(slices), total, slices };
}

export function moved(place: Place, move: Move, layout: Layout): Place {
  if (move === 'home' || move === 'end') return move;
  const { top, shown } = viewportAt(place, layout);
  const above = layout.tables.map(({ length }, at) => Math.min(length, top - sizeBefore(layout, at)));
  const pageAbove = rowsIn(slicesOf(above.reverse(), 0, layout));
  const wanted = top + { up: -1, down: 1, pageUp: -pageAbove, pageDown: shown }[move];
  const last = viewportAt('end', layout).top;
  if (Math.min(wanted, last) <= 0) return 'home';
  const [first] = slicesOf(
    layout.tables.map(({ length }) => length),
    Math.min(wanted, last),
    layout,
  );
  return first ? { table: first.table, key: layout.tables[first.table]?.[first.start] as SortKey } : place;
}

function topOf(place: Place, layout: Layout): number {
  if (typeof place === 'string') return place === 'home' ? 0 : Infinity;
  return sizeBefore(layout, place.table) + indexOf(layout.tables[place.table] ?? [], place.key);
}

/** As many rows as fit, after skipping `top` of them. */
function slicesOf(sizes: readonly number[], top: number, { height, headers }: Layout): Slice[] {
  const slices: Slice[] = [];
  let [skip, room] = [top, height];
  for (const [table, size] of sizes.entries()) {
    const start = Math.min(skip, Math.max(0, size));
    skip -= start;
    if (start >= size) continue;
    if (headers) room -= slices.length > 0 ? 2 : 1;
    if (room <= 0) break;
    const end = Math.min(size, start + room);
    slices.push({ table, start, end });
    room -= end - start;
  }
  return slices;
}

function sizeBefore({ tables }: Layout, table: number): number {
  return sum(tables.slice(0, table).map(({ length }) => length));
}

function rowsIn(slices: readonly Slice[]): number {
  return sum(slices.map(({ start, end }) => end - start));
}

function sum(numbers: readonly number[]): number {
  return numbers.reduce((total, each) => total + each, 0);
}
