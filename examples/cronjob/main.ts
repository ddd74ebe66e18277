// Usage: main.ts                            in a cluster
//        main.ts local                      on the API server's own machine, as with `kinform sandbox`
//        main.ts manifests NAMESPACE IMAGE  prints what to apply
import { connect, offlineClient, toYaml } from 'kinform';
import { cronJobOperator, name } from './operator.ts';

const [mode, namespace = '', image = ''] = process.argv.slice(2);
if (mode === 'manifests') {
  process.stdout.write(await toYaml(await cronJobOperator(offlineClient()).manifests({ name, namespace, image })));
} else {
  const kube = await connect({ fieldManager: name });
  const local = { webhooks: { name, host: '127.0.0.1', port: 0, url: 'https://127.0.0.1' } };
  await cronJobOperator(kube, mode === 'local' ? local : {})
    .run()
    .finally(() => kube.close());
}
