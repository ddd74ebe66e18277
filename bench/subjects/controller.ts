// The job of Kubernetes' ephemeral volume controller, as a user of kinform would write it.
import { connect, Manager, PersistentVolumeClaim, Pod } from '../../src/index.ts';
import { heldBytes } from './meters.ts';
import { serve } from './serve.ts';

export type ControllerCommands = {
  /** Connects and defines the controller, but starts nothing. */
  prepare(kubeconfig: string): Promise<void>;
  /** Resolves when the caches have synced and the workers begin. */
  start(): Promise<void>;
  /** How many different pods have had a reconcile that succeeded. */
  reconciled(): number;
  heldBytes(): Promise<number>;
};

const reconciled = new Set<string>();
let manager: Manager;

const commands: ControllerCommands = {
  async prepare(kubeconfig) {
    manager = new Manager(await connect({ kubeconfig, rateLimit: { qps: 5000, burst: 5000 } }));
    manager
      .controller(Pod, { concurrency: 5 })
      .owns(PersistentVolumeClaim)
      .reconcile(async (pod, ctx) => {
        for (const { name, ephemeral } of pod.spec?.volumes ?? []) {
          const template = ephemeral?.volumeClaimTemplate;
          if (!template) continue;
          const { labels, annotations } = template.metadata ?? {};
          const metadata = { name: `${pod.metadata.name}-${name}`, labels, annotations };
          await ctx.apply(PersistentVolumeClaim, { metadata, spec: template.spec });
        }
        reconciled.add(ctx.key);
      });
  },
  async start() {
    await new Promise<void>((resolve, reject) =>
      manager
        .add(() => resolve())
        .run()
        .catch(reject),
    );
  },
  reconciled: () => reconciled.size,
  heldBytes,
};

serve(commands);
