import { type Kube, Manager, type ManagerOptions } from 'kinform';
import { addController } from './controller.ts';
import { addWebhook } from './webhook.ts';

export const NAME = 'app-operator';

/** In a cluster, one replica leads, and all of them answer webhooks. The manifests are made from these options. */
const IN_CLUSTER: ManagerOptions = {
  leaderElection: { name: NAME },
  probes: { port: 8081 },
  metrics: { port: 8080 },
  webhooks: { name: NAME },
};

/** With a `url`, the manager installs the CRD and registers its webhooks by itself. */
export const IN_SANDBOX: ManagerOptions = {
  webhooks: { name: NAME, host: '127.0.0.1', port: 0, url: 'https://127.0.0.1' },
};

/** Declares the whole operator, and starts nothing. */
export function createManager(kube: Kube, options: ManagerOptions = IN_CLUSTER): Manager {
  const manager = new Manager(kube, options);
  addController(manager);
  addWebhook(manager);
  return manager;
}
