import { openSync, readFileSync } from 'node:fs';
import { keepHeapSmall } from '../../src/cli/protect/heap.ts';
import { jsonLogger } from '../../src/cli/protect/logger.ts';
import { connect } from '../../src/index.ts';
import { Aggregator, Webhook } from '../../src/protect/index.ts';
import { EventMeter, type Timing } from './meters.ts';
import { serve } from './serve.ts';

/** In the lab's folder, which is the working directory. */
const LOG = 'protect.log';
const logger = jsonLogger('info', openSync(LOG, 'w'));
const reconciles = new EventMeter();
const podEvents = new EventMeter();
let statusWrites = 0;

const commands = {
  keepHeapSmall,

  /** Resolves once each protector has been reconciled. The client's rate limit would only make that take longer. */
  async aggregate(kubeconfig: string, protectors: number): Promise<void> {
    const aggregator = new Aggregator({
      core: await connect({ kubeconfig, rateLimit: { qps: 10_000, burst: 10_000 } }),
      logger,
      observer: {
        onReconcile: ({ error }) => error || reconciles.count(),
        onPodEvent: podEvents.count,
      },
    });
    await Promise.race([reconciles.expect(protectors), aggregator.run()]);
  },

  podEvents: (count: number): Promise<Timing> => podEvents.expect(count),

  ping(): void {},

  /** Resolves with the port. */
  async admit(kubeconfig: string, files: { certFile: string; keyFile: string }): Promise<number | undefined> {
    const core = await connect({ kubeconfig });
    core.onRequest(({ method }) => method !== 'GET' && statusWrites++);
    const webhook = new Webhook({
      core,
      logger,
      silentAfterMs: 60_000,
      https: { ...files, host: '127.0.0.1', port: 0 },
    });
    await webhook.start();
    return webhook.ports.https;
  },

  /** The webhook's writes so far, those that lost a conflict included. */
  statusWrites: (): number => statusWrites,

  loggedDenials: (): number => readFileSync(LOG, 'utf8').split('"denied a deletion"').length - 1,
};

export type ProtectCommands = typeof commands;

serve(commands);
