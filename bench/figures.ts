/** One line of the results: a measurement of ours, what it is compared with, and the bound on their ratio. */
export interface Figure {
  readonly name: string;
  readonly unit: keyof typeof UNITS;
  readonly ours: number;
  /** Absent where the target is a value and not a ratio. */
  readonly peer?: { readonly name: string; readonly value: number };
  /** Absent for a figure that is only reported. */
  readonly target?: { readonly atMost: number } | { readonly atLeast: number };
}

const whole = (value: number): string => Math.round(value).toLocaleString('en-US');

const UNITS = {
  ms: (ms: number): string => (ms < 1000 ? `${whole(ms)} ms` : `${(ms / 1000).toFixed(2)} s`),
  µs: (micros: number): string => `${micros.toFixed(1)} µs`,
  bytes: (bytes: number): string =>
    bytes < 1e6 ? `${(bytes / 1e3).toFixed(2)} KB` : `${(bytes / 1e6).toFixed(bytes < 1e8 ? 1 : 0)} MB`,
  count: whole,
  each: (count: number): string => count.toFixed(2),
};

const HEADINGS = ['Measure', 'kinform', 'Compared with', 'Ratio', 'Target', 'Holds'];

export function format(unit: Figure['unit'], value: number): string {
  return UNITS[unit](value);
}

export function holds({ ours, peer, target }: Figure): boolean {
  const value = ours / (peer?.value ?? 1);
  return !target || ('atMost' in target ? value <= target.atMost : value >= target.atLeast);
}

/** The figure that is furthest above its peer, or else the highest. */
export function worst(figures: readonly Figure[]): Figure {
  const score = ({ ours, peer }: Figure): number => ours / (peer?.value ?? 1);
  return figures.reduce((worse, figure) => (score(figure) > score(worse) ? figure : worse));
}

export function cellsOf(figure: Figure): string[] {
  const { name, unit, ours, peer, target } = figure;
  const bound = (value: number): string => (peer ? `${value}×` : format(unit, value));
  return [
    name,
    format(unit, ours),
    peer ? `${format(unit, peer.value)}, ${peer.name}` : '',
    peer ? `${(ours / peer.value).toFixed(2)}×` : '',
    !target ? '' : 'atMost' in target ? `≤ ${bound(target.atMost)}` : `≥ ${bound(target.atLeast)}`,
    !target ? '' : holds(figure) ? 'yes' : 'no',
  ];
}

/** A Markdown table, with its columns aligned so that it reads in a terminal too. */
export function tableOf(figures: readonly Figure[]): string {
  const rows = figures.map(cellsOf);
  const widths = HEADINGS.map((heading, at) => Math.max(heading.length, ...rows.map((row) => row[at]?.length ?? 0)));
  const line = (cells: string[]): string => `| ${cells.map((cell, at) => cell.padEnd(widths[at] ?? 0)).join(' | ')} |`;
  return [HEADINGS, widths.map((width) => '-'.repeat(width)), ...rows].map(line).join('\n');
}

export function median(values: readonly number[]): number {
  const sorted = values.toSorted((a, b) => a - b);
  return ((sorted[(sorted.length - 1) >> 1] as number) + (sorted[sorted.length >> 1] as number)) / 2;
}

/** Takes each measurement `runs` times, in turn so that noise falls on all alike, and gives each number's median. */
export async function medians<T extends Record<string, () => Promise<object>>>(
  runs: number,
  takers: T,
): Promise<{ [Name in keyof T]: Awaited<ReturnType<T[Name]>> }> {
  const samples = new Map(Object.keys(takers).map((name) => [name, [] as object[]]));
  for (let run = 0; run < runs; run++) {
    for (const [name, take] of Object.entries(takers)) samples.get(name)?.push(await take());
  }
  const middle = (all: object[]): object =>
    Object.fromEntries(Object.keys(all[0] ?? {}).map((key) => [key, median(all.map((one) => Reflect.get(one, key)))]));
  return Object.fromEntries([...samples].map(([name, all]) => [name, middle(all)])) as never;
}
