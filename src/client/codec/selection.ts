import { UsageError } from '../../core/errors.ts';
import type { Shape } from './codec.ts';

/** The fields to keep, by name. `true` keeps all that is below. */
export type Selection = true | ReadonlyMap<string, Selection>;

type Branch = Map<string, Branch | true>;

const IDENTITY = ['metadata.name', 'metadata.namespace', 'metadata.uid', 'metadata.resourceVersion'];
const PATH = /^[^\s.,*[\]{}]+(\.[^\s.,*[\]{}]+)*$/;
const MAX_PATH_FIELDS = 32;

/** What a shape keeps of each object. Throws a UsageError for a path that can select nothing. */
export function selectionOf({ select, metadataOnly, managedFields }: Shape): Selection {
  if (select === undefined) return metadataOnly ? new Map([['metadata', true]]) : true;
  if (!Array.isArray(select)) throw new UsageError("select takes a list of paths, such as ['spec.nodeName']");
  const root: Branch = new Map();
  for (const path of [...IDENTITY, ...select, ...(managedFields ? ['metadata.managedFields'] : [])]) {
    insert(root, fieldsOf(path, metadataOnly));
  }
  return root;
}

/** Naming `metadata.managedFields` in a path asks for it; naming all of `metadata` does not. */
export function keepsManagedFields({ select = [], managedFields = false }: Shape): boolean {
  return managedFields || select.some((path) => `${path}.`.startsWith('metadata.managedFields.'));
}

function badPath(path: unknown, reason: string): UsageError {
  return new UsageError(`cannot select ${JSON.stringify(path)}: ${reason}`);
}

/** A copy of parsed JSON with the selected fields alone. A selection goes through an array to each item. */
export function project(value: unknown, selection: Selection): unknown {
  if (selection === true || typeof value !== 'object' || value === null) return value;
  if (Array.isArray(value)) return value.map((item) => project(item, selection));
  const kept: [string, unknown][] = [];
  for (const [name, below] of selection) {
    if (Object.hasOwn(value, name)) kept.push([name, project((value as Record<string, unknown>)[name], below)]);
  }
  return Object.fromEntries(kept);
}

function fieldsOf(path: unknown, metadataOnly: boolean | undefined): string[] {
  if (typeof path !== 'string' || !PATH.test(path)) {
    throw badPath(path, 'write field names joined by dots, with no indexes, such as spec.containers.image');
  }
  const fields = path.split('.');
  const [first, second] = fields;
  if (fields.length > MAX_PATH_FIELDS) throw badPath(path, `a path has at most ${MAX_PATH_FIELDS} fields`);
  if (first === 'kind' || first === 'apiVersion') {
    throw badPath(path, `only whole objects carry ${first}; read it from the resource`);
  }
  if (metadataOnly && first !== 'metadata') throw badPath(path, 'metadataOnly leaves nothing but metadata');
  if (first === 'metadata' && (second === 'labels' || second === 'annotations') && fields.length > 2) {
    throw badPath(path, `a map is kept whole; select metadata.${second}`);
  }
  return fields;
}

function insert(branch: Branch, [name = '', ...rest]: readonly string[]): void {
  const below = rest.length === 0 ? true : (branch.get(name) ?? new Map());
  branch.set(name, below);
  if (below !== true) insert(below, rest);
}
