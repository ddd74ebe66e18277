import type { KubeObject } from '../../api/object.ts';
import { qualifiedName, type Resource } from '../../api/resource.ts';
import { InformerFactory } from '../../cache/factory.ts';
import type { Informer } from '../../cache/types.ts';
import type { Kube } from '../../client/client.ts';
import { onAbort } from '../../core/abort.ts';
import { UsageError } from '../../core/errors.ts';
import { connectWith, namespacesOf } from '../flags.ts';
import { interruptedBy, interruptSignal } from '../interrupt.ts';
import { note } from '../output.ts';
import { columnsOf } from './columns.ts';
import type { WatchFlags } from './command.ts';
import { eventLines, jsonFormat, rowFormat } from './event-lines.ts';
import { fieldSelectorOf, parseTarget, type Target } from './target.ts';
import { isInteractive, type View } from './view.ts';

export async function watch(first: string, second: string | undefined, flags: WatchFlags): Promise<void> {
  const target = parseTarget(first, second);
  const signal = interruptSignal();
  const kube = await connectWith(flags);
  try {
    await show(kube, target, flags, signal);
  } catch (error) {
    // Interrupting is the one way to end a watch, so it is no failure.
    if (!interruptedBy(error)) throw error;
  } finally {
    await kube.close();
  }
}

async function show(kube: Kube, target: Target, flags: WatchFlags, signal: AbortSignal): Promise<void> {
  const resource = await kube.resolve(target.type, { signal });
  if (!resource.verbs.includes('watch')) throw new UsageError(`${qualifiedName(resource)} cannot be watched`);
  const namespaces = resource.namespaced ? namespacesOf(flags, kube) : undefined;
  const fieldSelector = fieldSelectorOf(target, flags.fieldSelector);
  const factory = new InformerFactory(kube, { namespaces, labelSelector: flags.selector, fieldSelector });
  const informer = factory.informer(resource, { managedFields: flags.showManagedFields });
  const matching = [flags.selector, fieldSelector].filter(Boolean).join(' and ');
  note(`watching ${scopeOf(resource, namespaces)}${matching && ` with ${matching}`} on ${kube.server}`);
  const view = await viewOf(informer, kube, flags);
  try {
    await factory.start({ signal });
    await new Promise<void>((resolve) => onAbort(signal, resolve));
  } finally {
    view.close();
    await factory.stop();
  }
}

function scopeOf(resource: Resource, namespaces: readonly string[] | undefined): string {
  const name = qualifiedName(resource);
  if (!resource.namespaced) return name;
  if (!namespaces) return `${name} in all namespaces`;
  return `${name} in namespace${namespaces.length > 1 ? 's' : ''} ${namespaces.map((each) => `"${each}"`).join(', ')}`;
}

async function viewOf(informer: Informer<KubeObject>, { clock }: Kube, flags: WatchFlags): Promise<View> {
  if (flags.output === 'json') return eventLines(informer, jsonFormat);
  const { resource, namespaces } = informer;
  const showNamespace = resource.namespaced && namespaces?.length !== 1;
  const columns = columnsOf(resource, { showNamespace, showLabels: flags.showLabels, wide: flags.output === 'wide' });
  if (!isInteractive(process.stdout)) return eventLines(informer, rowFormat(informer, columns, clock));
  const { LiveTable } = await import('./live-table.ts');
  return new LiveTable(informer, columns, clock, process.stdout);
}
