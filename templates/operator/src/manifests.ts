// Prints all that the operator needs in a cluster: the CRD, Roles, a Deployment and the webhook configurations.
import { parseArgs } from 'node:util';
import { offlineClient, toYaml } from 'kinform';
import { createManager, NAME } from './operator.ts';

try {
  const { namespace, image } = parseArgs({
    options: { namespace: { type: 'string', short: 'n' }, image: { type: 'string' } },
  }).values;
  if (!namespace || !image) throw new Error('usage: npm run manifests -- --namespace NS --image IMAGE');

  // These are plain objects, so you can change them or add to them here.
  const objects = await createManager(offlineClient({ namespace })).manifests({ name: NAME, namespace, image });
  process.stdout.write(await toYaml(objects));
} catch (error) {
  console.error(error instanceof Error ? error.message : error);
  process.exitCode = 1;
}
