import { Command } from 'commander';
import { describe, expect, it } from 'vitest';
import { silentLogger } from '../../core/logger.ts';
import { Clients } from './clients.ts';
import { addProtect } from './command.ts';
import * as flags from './flags.ts';
import { listenersOf } from './servers.ts';

/** Parses a command line, and runs nothing. */
function parse(component: string, ...args: string[]): Command {
  const program = new Command().exitOverride().configureOutput({ writeErr: () => {} });
  addProtect(program);
  const command = program.commands[0]?.commands.find((each) => each.name() === component) as Command;
  command.action(() => {});
  program.parse(['protect', component, ...args], { from: 'user' });
  return command;
}

describe('flags', () => {
  it("have the contract's defaults", () => {
    const all = parse('all');
    expect(flags.aggregator.read(all)).toMatchObject({
      'cell-id': 'default',
      'informer-synctime-algorithm': 'observed',
    });
    expect(Object.values(flags.history.read(all))).toEqual([0, 100, 5000]);
    expect(Object.values(flags.generatorElector.read(all))).toEqual([
      ...[true, 'default', 'podseidon-generator'],
      ...[15_000, 10_000, 2000],
    ]);
    const servers = [flags.webhookServer, flags.healthzServer, flags.metricsServer].map((group) => group.read(all));
    expect(servers.flatMap((server) => [server.port, server['https-port']])).toEqual([
      8080, 8843, 8081, 8444, 9090, 9443,
    ]);
  });

  it.each([
    [[], false],
    [['--webhook-dry-run'], true],
    [['--webhook-dry-run', '--webhook-port=1'], true],
    [['--webhook-dry-run=true'], true],
    [['--webhook-dry-run=false'], false],
    [['--webhook-dry-run', 'false'], false],
    [['--webhook-dry-run', '--webhook-dry-run=0'], false],
  ])('read the boolean in %j', (args, value) => {
    expect(flags.webhook.read(parse('webhook', ...args))['dry-run']).toBe(value);
  });

  it('add up repeated lists and maps', () => {
    const command = parse(
      'aggregator',
      ...['--core-kube-impersonate-groups=a, b', '--core-kube-impersonate-groups', 'c'],
      ...['--update-trigger-dummy-pod-annotations=a=b=c', '--update-trigger-dummy-pod-annotations=d='],
    );
    expect(flags.coreKube.read(command)['impersonate-groups']).toEqual(['a', 'b', 'c']);
    expect(Object.fromEntries(flags.updateTrigger.read(command)['dummy-pod-annotations'])).toEqual({ a: 'b=c', d: '' });
  });

  it.each([
    ['--webhook-dry-run=yes', 'true or false'],
    ['--webhook-port=70000', 'from 0 to 65535'],
    ['--aggregator-pod-relist-period=30', 'with its units'],
    ['--aggregator-request-deadline=0s', 'longer than 0'],
    ['--aggregator-informer-synctime-algorithm=magic', 'observed, clock, status'],
    ['--aggregator-rate-jitter-low=half', 'a number'],
    ['--deployment-plugin-protection-selector=a in b', '--deployment-plugin-protection-selector'],
    ['--core-kube-target-namespace=a,b', 'A namespace is'],
    ['--update-trigger-dummy-pod-labels=a', 'key=value'],
    ['--aggregator-cellid=a', 'Did you mean --aggregator-cell-id'],
  ])('refuse %s', (flag, advice) => {
    expect(() => parse('all', flag)).toThrow(advice);
  });

  it('listen on loopback unless told otherwise', () => {
    const hostOf = (...args: string[]) => listenersOf(flags.healthzServer, parse('all', ...args)).http?.host;
    expect([hostOf(), hostOf('--healthz-bind-addr=::')]).toEqual(['127.0.0.1', undefined]);
  });

  it('need both files for HTTPS', () => {
    const command = parse('webhook', '--webhook-https-enable', '--webhook-https-cert-file=a');
    expect(() => listenersOf(flags.webhookServer, command)).toThrow('--webhook-https-key-file');
  });
});

describe("the clients for an eviction's pod", () => {
  const MAP = '--webhook-worker-client-provider.map';
  const clientsOf = (...args: string[]) =>
    new Clients(parse('webhook', '--kubeconfig=/absent/common', ...args), 'webhook', silentLogger).evictionClients();

  it('are never guessed from the core cluster', async () => {
    expect(await clientsOf('--core-kube-config=/absent/core')).toBeUndefined();
  });

  it.each([
    [['--webhook-worker-client-provider=single', '--core-kube-config=/absent/core'], '/absent/common'],
    [['--worker-kube-config=/absent/worker'], '/absent/worker'],
    [['--worker-kube-qps=5', '--webhook-worker-client-provider.single-kube-config=/absent/single'], '/absent/single'],
    [[`${MAP}-configs=east=/absent/east`], '/absent/east'],
    [['--webhook-worker-client-provider=map'], `needs ${MAP}-configs`],
    [[`${MAP}-configs=east=a`, `${MAP}-masters=west=b`], 'the cell "west"'],
    [['--worker-kube-impersonate-groups=ops'], '--worker-kube-impersonate-username'],
  ])('with %j fail on %s', async (args, cause) => {
    await expect(clientsOf(...args)).rejects.toThrow(cause);
  });
});
