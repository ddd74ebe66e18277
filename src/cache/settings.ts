// Checks an informer's options, and splits them into what is shared and what is the caller's own.
import type { KubeObject } from '../api/object.ts';
import type { Resource } from '../api/resource.ts';
import type { Shape } from '../client/codec/codec.ts';
import { selectorQuery } from '../client/paths.ts';
import { checkDuration } from '../core/durations.ts';
import { UsageError } from '../core/errors.ts';
import { type Logger, silentLogger } from '../core/logger.ts';
import { formatSelector } from '../labels/index.ts';
import type { FactoryOptions, InformerOptions } from './options.ts';
import type { Query } from './sources.ts';
import type { Transform } from './store.ts';
import type { Indexer } from './types.ts';

export type AnyOptions = InformerOptions<KubeObject, string> & Shape & { readonly transform?: Transform | undefined };

export interface Settings {
  readonly namespaces: readonly string[] | undefined;
  readonly indexes: Readonly<Record<string, Indexer<KubeObject>>>;
  readonly resyncMs: number;
  readonly relistMs: number;
  readonly report: (error: Error) => void;
}

const FACTORY_KEYS = ['namespaces', 'labelSelector', 'fieldSelector', 'resyncMs', 'relistMs', 'encoding', 'onError'];
const INFORMER_KEYS = [...FACTORY_KEYS, 'indexes', 'managedFields', 'select', 'metadataOnly', 'transform'];

export function checkFactoryOptions(options: FactoryOptions): FactoryOptions {
  checkKeys(options, FACTORY_KEYS);
  return { ...options, namespaces: checkNamespaces(options.namespaces) };
}

/** An option that the informer leaves undefined takes the factory's value. */
export function mergeOptions(defaults: FactoryOptions, options: AnyOptions): AnyOptions {
  checkKeys(options, INFORMER_KEYS);
  return { ...defaults, ...Object.fromEntries(Object.entries(options).filter(([, value]) => value !== undefined)) };
}

/** A misspelt `namespace` would otherwise widen the scope without a word. */
function checkKeys(options: object, known: readonly string[]): void {
  const unknown = Object.keys(options).find((key) => !known.includes(key));
  if (unknown) throw new UsageError(`there is no option ${JSON.stringify(unknown)}; there are ${known.join(', ')}`);
}

function checkNamespaces(namespaces: readonly string[] | undefined): readonly string[] | undefined {
  if (namespaces === undefined) return undefined;
  if (!Array.isArray(namespaces)) throw new UsageError('namespaces must be a list, or absent for all of them');
  for (const name of namespaces) {
    if (typeof name !== 'string' || !/^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$/.test(name)) {
      throw new UsageError(
        `${JSON.stringify(name)} is not a namespace's name; leave \`namespaces\` out for all of them`,
      );
    }
  }
  return Object.freeze([...new Set(namespaces)]);
}

export function queryOf(resource: Resource, options: AnyOptions): Query {
  const { select, metadataOnly = false, managedFields = false, encoding, transform, fieldSelector = '' } = options;
  if (typeof resource?.apiVersion !== 'string')
    throw new UsageError('name a resource: a built-in one, or resource({…})');
  selectorQuery({ fieldSelector });
  const paths = Array.isArray(select) ? [...new Set(select)].sort() : select;
  const labelSelector = formatSelector(options.labelSelector ?? '');
  return {
    resource,
    labelSelector,
    fieldSelector,
    shape: { select: paths, metadataOnly, managedFields },
    encoding,
    transform,
  };
}

export function isSameQuery(a: Query, b: Query): boolean {
  const text = ({ resource, labelSelector, fieldSelector, shape, encoding }: Query): string =>
    JSON.stringify([resource.apiVersion, resource.plural, labelSelector, fieldSelector, shape, encoding ?? 'protobuf']);
  return a.resource.plural === b.resource.plural && a.transform === b.transform && text(a) === text(b);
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
  };
}
