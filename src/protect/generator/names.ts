import { createHash } from 'node:crypto';
import type { ResourceDefinition } from '../../index.ts';
import { SOURCE_LABELS } from '../model/names.ts';

const MAX_NAME = 253;
const MAX_LABEL_VALUE = 63;

/** `name` if it fits; else its start and a hash of all of it, which is valid wherever a shorter name would be. */
function shorten(name: string, limit: number): string {
  if (name.length <= limit) return name;
  const hash = createHash('sha256').update(name).digest('hex').slice(0, 12);
  return `${name.slice(0, limit - hash.length - 1).replace(/[-.]+$/, '')}-${hash}`;
}

export function protectorName({ kind }: ResourceDefinition, workloadName: string): string {
  return shorten(`${kind.toLowerCase()}-${workloadName}`, MAX_NAME);
}

export function sourceLabels(
  { group, kind, plural }: ResourceDefinition,
  workloadName: string,
): Record<string, string> {
  return {
    [SOURCE_LABELS.name]: shorten(workloadName, MAX_LABEL_VALUE),
    [SOURCE_LABELS.group]: group,
    [SOURCE_LABELS.kind]: kind,
    [SOURCE_LABELS.resource]: plural,
  };
}
