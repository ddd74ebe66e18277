import { cacheCommands } from './cache.ts';
import { serve } from './serve.ts';

serve(
  cacheCommands(async ({ kubeconfig, clientNode }) => {
    const k8s = await import(clientNode as string);
    const config = new k8s.KubeConfig();
    config.loadFromFile(kubeconfig);
    const api = config.makeApiClient(k8s.CoreV1Api);
    const pods = k8s.makeInformer(config, '/api/v1/pods', () => api.listPodForAllNamespaces());
    return {
      start(onEvent) {
        pods.on('change', onEvent);
        pods.on('error', (error: unknown) => {
          throw error;
        });
        return pods.start();
      },
      list: () => pods.list(),
    };
  }),
);
