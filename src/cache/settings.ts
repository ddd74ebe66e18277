// Checks an informer's options, and splits them into what is shared and what is the caller's own.
import { isDnsLabel } from '../api/names.ts';
import type { KubeObject } from '../api/object.ts';
import { checkResource, type Resource } from '../api/resource.ts';
import type { Shape, TableContent } from '../client/codec/codec.ts';
import { selectorQuery } from '../client/paths.ts';
import { UsageError } from '../core/errors.ts';
import { type Logger, silentLogger } from '../core/logger.ts';
import { checkDuration } from '../core/numbers.ts';
import { checkKnown } from '../core/options.ts';
import { formatSelector } from '../labels/index.ts';
import type { FactoryOptions, InformerOptions } from './options.ts';
import type { Query } from './sources.ts';
import type { Transform } from './transform.ts';
import type { Indexer } from './types.ts';

/** The option that makes an informer hold the rows of the server's Table. It is a symbol to keep it out of the public API. */
export const TABLE = Symbol('table');

export interface AnyOptions extends InformerOptions<KubeObject, string>, Omit<Shape, 'table'> {
  readonly transform?: Transform | undefined;
  readonly [TABLE]?: TableContent | undefined;
}

export interface Settings {
  readonly namespaces: readonly string[] | undefined;
  readonly indexes: Readonly<Record<string, Indexer<KubeObject>>>;
  readonly resyncMs: number;
  readonly relistMs: number;
  readonly report: (error: Error) => void;
  readonly warn: (message: string) => void;
}

const FACTORY_KEYS = ['namespaces', 'labelSelector', 'fieldSelector', 'resyncMs', 'relistMs', 'encoding', 'onError'];
const INFORMER_KEYS = [...FACTORY_KEYS, 'indexes', 'managedFields', 'select', 'metadataOnly', 'transform', 'optional'];

export function checkFactoryOptions(options: FactoryOptions): FactoryOptions {
  checkKnown('a factory', options, FACTORY_KEYS);
  return { ...options, namespaces: checkNamespaces(options.namespaces) };
}

/** An option that the informer leaves undefined takes the factory's value. */
export function mergeOptions(defaults: FactoryOptions, options: AnyOptions): AnyOptions {
  checkKnown('an informer', options, INFORMER_KEYS);
  const given = Object.entries(options).filter(([, value]) => value !== undefined);
  return { ...defaults, ...Object.fromEntries(given), [TABLE]: options[TABLE] };
}

function checkNamespaces(namespaces: readonly string[] | undefined): readonly string[] | undefined {
  if (namespaces === undefined) return undefined;
  if (!Array.isArray(namespaces)) throw new UsageError('namespaces must be a list, or absent for all of them');
  for (const name of namespaces) {
    if (!isDnsLabel(name)) {
      throw new UsageError(
        `${JSON.stringify(name)} is not a namespace's name; leave \`namespaces\` out for all of them`,
      );
    }
  }
  return Object.freeze([...new Set(namespaces)]);
}

export function queryOf(resource: Resource, options: AnyOptions): Query {
  const { select, metadataOnly = false, managedFields = false, encoding, transform, fieldSelector = '' } = options;
  const { optional = false } = options;
  if (typeof optional !== 'boolean') throw new UsageError(`optional must be true or false, not a ${typeof optional}`);
  checkResource(resource);
  selectorQuery({ fieldSelector });
  const paths = Array.isArray(select) ? [...new Set(select)].sort() : select;
  const labelSelector = formatSelector(options.labelSelector ?? '');
  return {
    resource,
    labelSelector,
    fieldSelector,
    shape: { select: paths, metadataOnly, managedFields, table: options[TABLE] },
    encoding,
    transform,
    optional,
  };
}

export function isSameQuery(a: Query, b: Query): boolean {
  const text = ({ resource, labelSelector, fieldSelector, shape, encoding }: Query): string =>
    JSON.stringify([resource.apiVersion, resource.plural, labelSelector, fieldSelector, shape, encoding ?? 'protobuf']);
  if (a.resource.plural !== b.resource.plural || a.transform !== b.transform || a.optional !== b.optional) return false;
  return text(a) === text(b);
}

export function settingsOf(options: AnyOptions, logger: Logger): Settings {
  const { onError } = options;
  const log = (err: unknown): void =>
    logger === silentLogger ? process.emitWarning(String(err)) : logger.error({ err }, "an informer's callback failed");
  return {
    namespaces: checkNamespaces(options.namespaces),
    indexes: options.indexes ?? {},
    resyncMs: checkDuration('resyncMs', options.resyncMs ?? 0),
    relistMs: checkDuration('relistMs', options.relistMs ?? 0),
    report: onError ? (error) => void (async () => onError(error))().catch(log) : log,
    warn: (message) => (logger === silentLogger ? process.emitWarning(message) : logger.warn({}, message)),
  };
}
