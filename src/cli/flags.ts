import { type Command, InvalidArgumentError, Option } from 'commander';
import { isDnsLabel } from '../api/names.ts';
import type { Kube } from '../client/client.ts';
import type { ConnectOptions } from '../client/options.ts';
import { UsageError } from '../core/errors.ts';

export interface ConnectionFlags {
  readonly kubeconfig?: string;
  readonly context?: string;
  readonly server?: string;
  readonly as?: string;
  readonly asGroup?: readonly string[];
}

export interface ScopeFlags {
  readonly namespace?: readonly string[];
  readonly allNamespaces?: boolean;
}

export interface SelectorFlags {
  readonly selector?: string;
  readonly fieldSelector?: string;
}

/** Gathers the values of a repeatable flag. */
export function collect(value: string, earlier: readonly string[] = []): string[] {
  return [...earlier, value];
}

export function addConnectionFlags(command: Command): Command {
  return command
    .option('--kubeconfig <path>', 'the kubeconfig file (default: $KUBECONFIG, ~/.kube/config, the service account)')
    .option('--context <name>', 'the kubeconfig context')
    .option('-s, --server <url>', "the API server's address, in place of the context's")
    .option('--as <user>', 'the user to impersonate')
    .option('--as-group <group>', 'a group to impersonate (repeatable)', collect);
}

export function namespaceOption(description = "a namespace (repeatable; default: the context's)"): Option {
  return new Option('-n, --namespace <name>', description).argParser((value, earlier: string[] | undefined) => {
    if (!isDnsLabel(value)) {
      throw new InvalidArgumentError(
        'A namespace is up to 63 lowercase letters, digits and "-"; repeat -n for several.',
      );
    }
    return collect(value, earlier);
  });
}

export function addScopeFlags(command: Command): Command {
  return command.addOption(namespaceOption()).option('-A, --all-namespaces', 'every namespace; overrides -n');
}

export function addSelectorFlags(command: Command): Command {
  return command
    .option('-l, --selector <selector>', "a label selector, such as 'app in (web,api),!canary'")
    .option('--field-selector <selector>', 'a field selector, such as spec.nodeName=node-1');
}

export function outputOption(formats: readonly string[]): Option {
  return new Option('-o, --output <format>', 'the output format').choices(formats);
}

export async function connectWith(flags: ConnectionFlags, options: ConnectOptions = {}): Promise<Kube> {
  const { kubeconfig, context, server, as: username, asGroup: groups } = flags;
  if (groups && !username) throw new UsageError('--as-group needs --as');
  const { connect } = await import('../client/client.ts');
  return connect({ kubeconfig, context, server, impersonate: username ? { username, groups } : undefined, ...options });
}

/** The namespaces that the flags mean; undefined is all. */
export function namespacesOf(flags: ScopeFlags, kube: Pick<Kube, 'namespace'>): string[] | undefined {
  return flags.allNamespaces ? undefined : [...new Set(flags.namespace ?? [kube.namespace])];
}

const UNIT_MS = { ns: 1e-6, us: 1e-3, µs: 1e-3, μs: 1e-3, ms: 1, s: 1000, m: 60_000, h: 3_600_000 };
const TERM = /(\d+(?:\.\d*)?|\.\d+)(ns|us|µs|μs|ms|s|m|h)/gy;

/** Milliseconds from a Go duration such as `1m30s`. Fits commander as an option's parser. */
export function parseDuration(text: string): number {
  if (text === '0') return 0;
  let ms = 0;
  let read = 0;
  for (const [term, amount, unit] of text.matchAll(TERM)) {
    ms += Number(amount) * UNIT_MS[unit as keyof typeof UNIT_MS];
    read += term.length;
  }
  if (read === 0 || read < text.length || ms === Infinity) {
    throw new InvalidArgumentError('Write a duration with its units, such as 500ms, 30s or 1m30s.');
  }
  return ms;
}
