import { connect, InformerFactory, Pod } from '../../src/index.ts';
import { cacheCommands } from './cache.ts';
import { serve } from './serve.ts';

serve(
  cacheCommands(async ({ kubeconfig, select }) => {
    const factory = new InformerFactory(await connect({ kubeconfig }));
    const pods = select ? factory.informer(Pod, { select: select as never[] }) : factory.informer(Pod);
    return {
      async start(onEvent) {
        pods.subscribe({ onAdd: onEvent, onUpdate: onEvent, onDelete: onEvent });
        await factory.start();
        if (pods.freshness.encoding !== 'protobuf') throw new Error('the informer moved to JSON');
      },
      list: () => pods.list(),
      relist: () => pods.relist(),
    };
  }),
);
