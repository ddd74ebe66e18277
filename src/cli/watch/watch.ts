import { qualifiedName } from '../../api/resource.ts';
import { InformerFactory } from '../../cache/factory.ts';
import type { Kube } from '../../client/client.ts';
import { onAbort } from '../../core/abort.ts';
import { listOf } from '../../core/text.ts';
import { connectWith, namespacesOf } from '../flags.ts';
import { interruptedBy, interruptSignal } from '../interrupt.ts';
import { note } from '../output.ts';
import { MAX_LISTED, type Target } from '../wait/targets.ts';
import type { WatchFlags } from './command.ts';
import { eventLines } from './event-lines.ts';
import { jsonFormat, nameFormat, rowFormat, yamlFormat } from './formats.ts';
import { objectSection, tableSection, type Watched } from './sections.ts';
import { fieldSelectorsOf, parseTargets, type Resolved, resolveTargets } from './target.ts';
import { isInteractive, type Section, type View } from './view.ts';

type Namespaces = readonly string[] | undefined;

export async function watch(words: readonly string[], flags: WatchFlags): Promise<void> {
  const targets = parseTargets(words);
  const signal = interruptSignal();
  const kube = await connectWith(flags, { onWarning: (text) => note(`Warning: ${text}`) });
  try {
    await show(kube, targets, flags, signal);
  } catch (error) {
    // Interrupting is the one way to end a watch, so it is no failure.
    if (!interruptedBy(error)) throw error;
  } finally {
    await kube.close();
  }
}

async function show(kube: Kube, targets: readonly Target[], flags: WatchFlags, signal: AbortSignal): Promise<void> {
  const resolved = await resolveTargets(kube, targets, signal);
  const namespaces = resolved.some(({ resource }) => resource.namespaced) ? namespacesOf(flags, kube) : undefined;
  const onError = (error: Error): void => note(`error: ${error.message}`);
  const factory = new InformerFactory(kube, { namespaces, labelSelector: flags.selector, onError });
  const watched = resolved.map(({ resource, names }) => {
    return { resource, fieldSelectors: fieldSelectorsOf(names, flags.fieldSelector), sortBy: flags.sortBy };
  });
  const { sections, open } = await outputOf(kube, factory, watched, namespaces, flags);
  note(`watching ${describe(resolved, namespaces, flags)} on ${kube.server}`);
  const view = open();
  try {
    await factory.start({ signal });
    if (flags.sortBy && lacksSortValues(sections)) note('no object has a text or a number at the path of --sort-by');
    await new Promise<void>((resolve) => onAbort(signal, resolve));
  } finally {
    view.close();
    await factory.stop();
  }
}

async function outputOf(
  { clock }: Kube,
  factory: InformerFactory,
  watched: readonly Watched[],
  namespaces: Namespaces,
  { output, headers, showLabels, labelColumns, showKind, showManagedFields, sortBy }: WatchFlags,
): Promise<{ readonly sections: readonly Section[]; open(): View }> {
  if (output && output !== 'wide') {
    const shape = { managedFields: showManagedFields, metadataOnly: output === 'name' && !sortBy };
    const sections = watched.map((each) => objectSection(factory, each, shape));
    return {
      sections,
      open: () => eventLines(sections, { json: jsonFormat, name: nameFormat, yaml: yamlFormat() }[output]),
    };
  }
  const { stdin, stdout } = process;
  const forScripts = !isInteractive(stdout);
  const options = { wide: output === 'wide', showLabels, labelColumns, showKind: showKind || watched.length > 1 };
  const sections = watched.map((each) => {
    return tableSection(factory, each, {
      ...options,
      forScripts,
      showNamespace: each.resource.namespaced && namespaces?.length !== 1,
    });
  });
  if (forScripts) return { sections, open: () => eventLines(sections, rowFormat(clock, headers)) };
  const { LiveTable } = await import('./live-table.ts');
  const keyboard = stdin.isTTY ? stdin : undefined;
  return { sections, open: () => new LiveTable(sections, { clock, terminal: stdout, keyboard, headers }) };
}

/** The path is probably misspelt. That is no error, because a field may yet appear, as a pod's IP does. */
function lacksSortValues(sections: readonly Section[]): boolean {
  const values = sections.flatMap(({ informers, sortValue }) => {
    return informers.flatMap((informer) => informer.list().map((object) => sortValue?.(object)));
  });
  return values.length > 0 && values.every((value) => value === undefined);
}

function describe(resolved: readonly Resolved[], namespaces: Namespaces, flags: WatchFlags): string {
  const what = resolved.flatMap(({ resource, names }) => {
    return names.length > 0 ? names.map((name) => `${qualifiedName(resource)}/${name}`) : qualifiedName(resource);
  });
  const quoted = namespaces?.map((each) => `"${each}"`).join(', ');
  const where = namespaces ? ` in namespace${namespaces.length > 1 ? 's' : ''} ${quoted}` : ' in all namespaces';
  const matching = [flags.selector, flags.fieldSelector].filter(Boolean).join(' and ');
  const isNamespaced = resolved.some(({ resource }) => resource.namespaced);
  return `${listOf(what, MAX_LISTED)}${isNamespaced ? where : ''}${matching && ` with ${matching}`}`;
}
