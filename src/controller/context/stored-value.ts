// Whether the server would store a value as another that it already holds. Where that is not sure, the answer is no.
import { type Field, fieldNamed } from '../../client/codec/protobuf/field-types.ts';
import { isRecord } from '../../client/codec/wire.ts';

/** What the server adds inside values that an apply replaces whole, so that `managedFields` does not show it. */
const DEFAULTS: Readonly<Record<string, object>> = {
  'batch.PodFailurePolicyOnPodConditionsPattern': { status: 'True' },
  'core.EndpointPort': { protocol: 'TCP' },
  'core.ObjectFieldSelector': { apiVersion: 'v1' },
  'core.PersistentVolumeClaim': { apiVersion: 'v1', kind: 'PersistentVolumeClaim', status: { phase: 'Pending' } },
  'core.PersistentVolumeClaimSpec': { volumeMode: 'Filesystem' },
  'core.ResourceFieldSelector': { divisor: '0' },
  'core.ServiceAccountTokenProjection': { expirationSeconds: 3600 },
  'discovery.EndpointPort': { name: '', protocol: 'TCP' },
  'networking.NetworkPolicyPort': { protocol: 'TCP' },
};

const QUANTITY = /^(\d+)(?:\.(\d+))?(?:([KMGTPE])i|([numkMGTPE]?))$/;
const DECIMAL_SUFFIXES = ['n', 'u', 'm', '', 'k', 'M', 'G', 'T', 'P', 'E'];

/** The type of a value, as far as it is known. Nothing is known inside a custom resource's own fields. */
export type ValueType = Partial<Pick<Field, 'form' | 'scalar' | 'message' | 'omitsZero'>> | undefined;

/** The type of a property of a message, or of a value in a map. */
export function propertyType(type: ValueType, name: string): ValueType {
  return type?.form === 'map' ? itemType(type) : type?.message && fieldNamed(type.message, name);
}

export function itemType(type: ValueType): ValueType {
  return type && { scalar: type.scalar, message: type.message };
}

export function isStoredAs(wanted: unknown, stored: unknown, type: ValueType): boolean {
  if (wanted === stored) return true;
  if (stored === undefined || stored === null) return isLeftOut(wanted, type);
  if (Array.isArray(wanted)) {
    const sameItem = (item: unknown, at: number): boolean =>
      isStoredAs(item, (stored as unknown[])[at], itemType(type));
    return Array.isArray(stored) && stored.length === wanted.length && wanted.every(sameItem);
  }
  if (!isRecord(stored)) return type?.scalar === 'quantity' && isSameQuantity(String(wanted), String(stored));
  // Go writes a struct that is no pointer even when it is empty.
  const given = wanted === undefined && type?.omitsZero ? {} : wanted;
  if (!isRecord(given)) return false;
  const defaults = type?.form === 'map' ? undefined : DEFAULTS[type?.message?.name ?? ''];
  const isSame = (name: string): boolean =>
    isStoredAs(
      defaults ? (ownValue(given, name) ?? ownValue(defaults, name)) : ownValue(given, name),
      ownValue(stored, name),
      propertyType(type, name),
    );
  return (
    Object.keys(given).every(isSame) && Object.keys(stored).every((name) => Object.hasOwn(given, name) || isSame(name))
  );
}

export function ownValue(object: unknown, name: string): unknown {
  return isRecord(object) && Object.hasOwn(object, name) ? object[name] : undefined;
}

/** A built-in kind stores no empty list or map, and no zero of a field that cannot be told from unset. */
function isLeftOut(wanted: unknown, type: ValueType): boolean {
  if (!type?.form) return false;
  if (wanted === undefined || wanted === null) return true;
  if (type.form === 'single') return Boolean(type.omitsZero) && type.scalar !== 'quantity' && !wanted;
  return typeof wanted === 'object' && Object.keys(wanted).length === 0;
}

/** The server keeps a quantity's notation, binary or decimal, and picks the suffix: 0.5 is 500m, and 1024Mi is 1Gi. */
function isSameQuantity(wanted: string, stored: string): boolean {
  const [a, b] = [wanted, stored].map((text) => {
    const [match, whole, fraction = '', binary, decimal = ''] = QUANTITY.exec(text) ?? [];
    if (!match) return undefined;
    const nanos = binary
      ? 10n ** 9n * 1024n ** BigInt('KMGTPE'.indexOf(binary) + 1)
      : 1000n ** BigInt(DECIMAL_SUFFIXES.indexOf(decimal));
    return { binary: Boolean(binary), count: BigInt(whole + fraction) * nanos, per: 10n ** BigInt(fraction.length) };
  });
  return a !== undefined && b !== undefined && a.binary === b.binary && a.count * b.per === b.count * a.per;
}
