import { Scope } from '../../../core/abort.ts';
import { ExitCode, ExitError } from '../../exit.ts';
import { type ConnectionFlags, connectWith, namespacesOf, type ScopeFlags } from '../../flags.ts';
import { interruptSignal } from '../../interrupt.ts';
import { note, print } from '../../output.ts';
import { survey } from './survey.ts';
import { linesOf } from './text.ts';

interface StatusFlags extends ConnectionFlags, ScopeFlags {
  readonly selector?: string;
  readonly livenessNamespace?: string;
  readonly silentCellTimeout?: number;
  readonly protectionSelector: string;
  readonly timeout: number;
  readonly output?: 'json';
}

export async function status(names: readonly string[], flags: StatusFlags): Promise<void> {
  const { selector, livenessNamespace, silentCellTimeout: silentAfterMs, protectionSelector, timeout } = flags;
  const kube = await connectWith(flags);
  const scope = new Scope(interruptSignal());
  const silent = `the API server at ${kube.server} gave no answer in ${timeout} ms`;
  scope.deadline(kube.clock, timeout, () => new ExitError(silent, ExitCode.unavailable));
  try {
    // Unlike kubectl, it looks everywhere by default: an empty namespace must not pass for a healthy cluster.
    const namespaces = flags.namespace && namespacesOf(flags, kube);
    const { signal } = scope;
    const found = await survey(kube, {
      namespaces,
      names,
      selector,
      livenessNamespace,
      silentAfterMs,
      protectionSelector,
      signal,
    });
    for (const line of flags.output === 'json' ? [JSON.stringify(found)] : linesOf(found)) print(line);
    for (const line of found.unchecked) note(`warning: ${line}`);
    if (found.protectors.length === 0) {
      const where = `${selector ? ` with the labels ${selector}` : ''}${namespaces ? ` in ${namespaces.join(', ')}` : ''}`;
      throw new ExitError(`there are no PodProtectors${where}, so nothing is protected`, ExitCode.failed);
    }
    if (!found.ok) {
      throw new ExitError('some pods are unprotected, or a cell is not known to be alive', ExitCode.failed);
    }
  } finally {
    scope.dispose();
    await kube.close();
  }
}
