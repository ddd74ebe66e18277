import type { Command } from 'commander';
import { Scope } from '../../core/abort.ts';
import type { Logger } from '../../index.ts';
import type { Page, Routes } from '../../server/pages.ts';
import { interruptSignal } from '../interrupt.ts';
import { Clients } from './clients.ts';
import type { ComponentName } from './command.ts';
import { BUILDERS, type Component } from './components.ts';
import { healthzServer, log, metricsServer } from './flags.ts';
import { keepHeapSmall } from './heap.ts';
import { jsonLogger } from './logger.ts';
import { Metrics } from './metrics/registry.ts';
import { listenersOf, Servers } from './servers.ts';

/** Runs components until a signal comes, or until one fails, which stops the others. */
export async function runProtection(
  command: Command,
  names: readonly ComponentName[],
  ignoredFlags: readonly string[],
): Promise<void> {
  keepHeapSmall();
  const scope = new Scope(interruptSignal());
  const logger = jsonLogger(log.read(command).level);
  if (ignoredFlags.length > 0) logger.warn({ flags: ignoredFlags }, 'these flags have no effect in kinform');
  const [healthz, prometheus] = [listenersOf(healthzServer, command), listenersOf(metricsServer, command)];
  const metrics = new Metrics();
  const servers = new Servers(logger);
  const components = new Map<ComponentName, Component>();
  const opened: Clients[] = [];
  try {
    for (const name of names) {
      const own = logger.child({ component: name });
      const clients = new Clients(command, name, own);
      opened.push(clients);
      components.set(name, await BUILDERS[name]({ command, clients, metrics, logger: own }));
    }
    await servers.serve(healthzServer.prefix, healthz, probes(components, scope.signal));
    await servers.serve(metricsServer.prefix, prometheus, new Map([['/metrics', () => metrics.page()]]));
    await runTogether(components.values(), scope, logger);
  } finally {
    metrics.stop();
    await servers.close();
    await Promise.all(opened.map((clients) => clients.close()));
  }
}

async function runTogether(components: Iterable<Component>, scope: Scope, logger: Logger): Promise<void> {
  const failures: unknown[] = [];
  const run = async (component: Component): Promise<void> => {
    try {
      if (!scope.signal.aborted) await component.run({ signal: scope.signal });
    } catch (error) {
      if (error !== scope.signal.reason) failures.push(error);
    } finally {
      scope.abort();
    }
  };
  await Promise.all(Array.from(components, run));
  if (failures.length > 0) throw failures[0];
  logger.info({}, 'stopped');
}

/**
 * `/healthz` passes even when a cluster is down, because a restart would not end the outage and would lose the caches.
 */
function probes(components: ReadonlyMap<string, Component>, stopping: AbortSignal): Routes {
  const ready = (): Page => {
    const waiting = [...components].filter(([, component]) => !component.ready).map(([name]) => name);
    if (stopping.aborted) return { status: 503, body: 'stopping\n' };
    return waiting.length > 0 ? { status: 503, body: `not ready: ${waiting.join(', ')}\n` } : { body: 'ok\n' };
  };
  return new Map([
    ['/healthz', () => ({ body: 'ok\n' })],
    ['/readyz', ready],
  ]);
}
