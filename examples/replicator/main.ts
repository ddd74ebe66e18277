// Usage: main.ts run FROM                        copies the labelled Secrets of the namespace FROM
//        main.ts manifests FROM NAMESPACE IMAGE  prints what to apply
import { connect, offlineClient, toYaml } from 'kinform';
import { name, replicator } from './replicator.ts';

const [mode, from = '', namespace = '', image = ''] = process.argv.slice(2);
if (mode === 'manifests') {
  const manifests = await replicator(offlineClient(), from).manifests({
    name,
    namespace,
    image,
    container: { args: ['run', from] },
  });
  process.stdout.write(await toYaml(manifests));
} else {
  const kube = await connect({ fieldManager: name });
  await replicator(kube, from)
    .run()
    .finally(() => kube.close());
}
