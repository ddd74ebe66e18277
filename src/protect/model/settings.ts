import { checkCount } from '../../core/numbers.ts';
import { UsageError } from '../../index.ts';
import type { AdmissionHistoryConfig, PodProtector } from './protector.ts';

export type Settings = { readonly [Name in keyof AdmissionHistoryConfig]-?: number };

const BUILT_IN: Settings = { maxConcurrentLag: 0, compactThreshold: 100, aggregationRateMillis: 5000 };
const NAMES = Object.keys(BUILT_IN) as (keyof Settings)[];

const usable = (value: number | undefined): value is number => Number.isSafeInteger(value) && (value as number) >= 0;

function overlay(base: Settings, config: AdmissionHistoryConfig | undefined): Settings {
  if (!config) return base;
  return Object.fromEntries(NAMES.map((name) => [name, usable(config[name]) ? config[name] : base[name]])) as Settings;
}

/** Checks a component's defaults, and fills in the rest. */
export function defaultSettings(config: AdmissionHistoryConfig = {}): Settings {
  for (const [name, value] of Object.entries(config)) {
    if (!Object.hasOwn(BUILT_IN, name)) throw new UsageError(`unknown default "${name}"; use ${NAMES.join(', ')}`);
    if (value !== undefined) checkCount(`the default ${name}`, value, 0);
  }
  return overlay(BUILT_IN, config);
}

/** The schema lets a negative setting through. It gives way to the default, so the protector still holds. */
export function settingsOf(protector: PodProtector, defaults: Settings): Settings {
  return overlay(defaults, protector.spec.admissionHistoryConfig);
}

/** A cell's id is one segment of the webhook's path, and an item of `remove-cell-once`. */
export function isCellId(id: string): boolean {
  return typeof id === 'string' && /^[^\s/,\p{C}]{1,253}$/u.test(id);
}

export function checkCellId(id: string): void {
  if (!isCellId(id)) {
    throw new UsageError(
      `a cell id has 1 to 253 characters and no space, slash or comma, unlike ${JSON.stringify(id)}`,
    );
  }
}
