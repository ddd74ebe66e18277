import { InvalidArgumentError } from 'commander';
import type { KubeObject } from '../api/object.ts';

export interface WantedCondition {
  readonly type: string;
  readonly status: string;
}

export function parseCondition(text: string): WantedCondition {
  const [, type, status = 'True'] = /^condition=([^=]+)(?:=([^=]+))?$/i.exec(text) ?? [];
  if (!type) throw new InvalidArgumentError('Write condition=TYPE or condition=TYPE=STATUS, such as condition=Ready.');
  return { type, status };
}

interface WithConditions extends KubeObject {
  readonly status?: { readonly observedGeneration?: number; readonly conditions?: unknown };
}

/** Case does not matter. A condition that describes an earlier generation of the object is not met. */
export function meets({ metadata, status }: WithConditions, wanted: WantedCondition): boolean {
  const same = (found: unknown, text: string): boolean => String(found).toLowerCase() === text.toLowerCase();
  const conditions = Array.isArray(status?.conditions) ? status.conditions : [];
  const condition = conditions.find((candidate) => same(candidate?.type, wanted.type));
  const observed = condition?.observedGeneration ?? status?.observedGeneration ?? Infinity;
  return same(condition?.status, wanted.status) && observed >= (metadata.generation ?? 0);
}
