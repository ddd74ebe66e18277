import type { ObjectName } from '../api/key.ts';
import type { Resource } from '../api/resource.ts';
import { persist } from '../claim/failures.ts';
import { waitScope } from '../claim/wait-scope.ts';
import type { Kube } from '../client/client.ts';
import { isOutage } from '../client/errors.ts';
import { UsageError } from '../core/errors.ts';
import { type ConnectionFlags, connectWith, namespacesOf, type ScopeFlags } from './flags.ts';
import { interruptSignal } from './interrupt.ts';
import { note } from './output.ts';

export interface Session {
  readonly kube: Kube;
  readonly resource: Resource;
  /** Aborts on an interrupt, or when time is up. */
  readonly signal: AbortSignal;
  /** Reports an outage once, and its end with undefined. */
  trouble(reason: string | undefined): void;
  /** Finds the resource that the user typed, through any outage. */
  resolve(type: string): Promise<Resource>;
}

export interface SessionOptions {
  /** The resource as the user typed it. */
  readonly type: string;
  readonly timeoutMs: number | undefined;
  /** Ends the sentence "timed out after…". */
  readonly doing: string;
}

/** Connects, finds the resource through any outage, and runs `work`, all under one deadline. */
export async function inSession(
  flags: ConnectionFlags,
  { type, timeoutMs, doing }: SessionOptions,
  work: (session: Session) => Promise<void>,
): Promise<void> {
  const kube = await connectWith(flags);
  let outage: string | undefined;
  const trouble = (reason: string | undefined): void => {
    if (reason && !outage) note(`${reason}; still trying`);
    outage = reason;
  };
  const retryIf = (error: Error): boolean => {
    if (isOutage(error)) trouble(error.message);
    return isOutage(error);
  };
  const describe = (): string => (outage ? `${doing}: ${outage}` : doing);
  const scope = waitScope(kube.clock, { signal: interruptSignal(), timeoutMs }, describe);
  const { signal } = scope;
  const resolve = async (text: string): Promise<Resource> => {
    const resource = await persist(kube.clock, { signal, retryIf }, (round) => kube.resolve(text, { signal: round }));
    trouble(undefined);
    return resource;
  };
  try {
    await work({ kube, resource: await resolve(type), signal, trouble, resolve });
  } finally {
    scope.dispose();
    await kube.close();
  }
}

/** The one object that a name and the flags mean. */
export function refOf({ kube, resource }: Session, name: string, flags: ScopeFlags): ObjectName {
  const [namespace, another] = namespacesOf(flags, kube) ?? [];
  if (another) throw new UsageError('an object is in one namespace: give -n once');
  return { namespace: resource.namespaced ? namespace : undefined, name };
}

/** As kubectl prints it: `pod/web-0`, `deployment.apps/web`. */
export function typedName({ kind, group }: Resource, name: string): string {
  return `${kind.toLowerCase()}${group && `.${group}`}/${name}`;
}

export function inNamespace(namespace: string | undefined): string {
  return namespace ? ` in namespace "${namespace}"` : '';
}
