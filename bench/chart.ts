import { type Figure, format } from './figures.ts';

const PANELS = ['First sync by streaming', 'Held a pod', 'Peak RSS', 'Update events a second'];
const PANEL = { width: 400, height: 120 };
const BAR = { left: 100, longest: 210, height: 18, step: 25 };

/** An SVG with a panel of bars for each measure that has a peer library. */
export function chartOf(figures: readonly Figure[]): string {
  const [width, height] = [2 * PANEL.width, 2 * PANEL.height + 10];
  return [
    `<svg xmlns="http://www.w3.org/2000/svg" width="${width}" height="${height}" font-family="sans-serif" font-size="13" fill="#1f2328" role="img">`,
    '<title>kinform beside client-go and client-node, with 10,000 pods</title>',
    '<rect width="100%" height="100%" rx="6" fill="#fff"/>',
    ...PANELS.flatMap((title, at) => [
      `<g transform="translate(${(at % 2) * PANEL.width},${(at >> 1) * PANEL.height})">`,
      ...panelOf(figures.filter(({ name }) => name === title)),
      '</g>',
    ]),
    '</svg>\n',
  ].join('\n');
}

function panelOf(figures: readonly Figure[]): string[] {
  const { name, unit, ours, target } = figures[0] as Figure;
  const bars = [{ name: 'kinform', value: ours }, ...figures.flatMap(({ peer }) => peer ?? [])];
  const scale = BAR.longest / Math.max(...bars.map(({ value }) => value));
  const better = target && 'atLeast' in target ? 'more' : 'less';
  return [
    `<text x="16" y="28"><tspan font-weight="bold">${name}</tspan> (${better} is better)</text>`,
    ...bars.flatMap((bar, at) => {
      const y = 40 + at * BAR.step;
      const length = Math.round(bar.value * scale);
      return [
        `<text x="16" y="${y + 14}">${bar.name}</text>`,
        `<rect x="${BAR.left}" y="${y}" width="${length}" height="${BAR.height}" fill="${at === 0 ? '#326ce5' : '#afb8c1'}"/>`,
        `<text x="${BAR.left + length + 6}" y="${y + 14}">${format(unit, bar.value)}</text>`,
      ];
    }),
  ];
}
