import { cacheCommands } from './cache.ts';
import { serve } from './serve.ts';

serve(
  cacheCommands(async ({ kubeconfig, clientNode, custom }) => {
    const k8s = await import(clientNode as string);
    const config = new k8s.KubeConfig();
    config.loadFromFile(kubeconfig);
    const api = config.makeApiClient(custom ? k8s.CustomObjectsApi : k8s.CoreV1Api);
    const path = custom ? `/apis/${custom.group}/${custom.version}/${custom.plural}` : '/api/v1/pods';
    const informer = k8s.makeInformer(config, path, () =>
      custom
        ? api.listCustomObjectForAllNamespaces({ ...custom, resourcePlural: custom.plural })
        : api.listPodForAllNamespaces(),
    );
    return {
      start(onEvent) {
        informer.on('change', onEvent);
        informer.on('error', (error: unknown) => {
          throw error;
        });
        return informer.start();
      },
      list: () => informer.list(),
    };
  }),
);
