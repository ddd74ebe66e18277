import { connect, InformerFactory, Pod, type Resource, resource } from '../../src/index.ts';
import { cacheCommands } from './cache.ts';
import { lead } from './leader.ts';
import { serve } from './serve.ts';

serve(
  cacheCommands(async ({ kubeconfig, select, custom, leaseKubeconfig }) => {
    const factory = new InformerFactory(await connect({ kubeconfig }));
    const kind: Resource = custom ? resource(custom) : Pod;
    const informer = select ? factory.informer(kind, { select: select as never[] }) : factory.informer(kind);
    return {
      async start(onEvent) {
        informer.subscribe({ onAdd: onEvent, onUpdate: onEvent, onDelete: onEvent });
        await factory.start();
        if (!custom && informer.freshness.encoding !== 'protobuf') throw new Error('the informer moved to JSON');
      },
      list: () => informer.list(),
      relist: () => informer.relist(),
      lease: leaseKubeconfig ? await lead(leaseKubeconfig) : undefined,
    };
  }),
);
