// Stops a factory at the moment that the argument names, prints what happens, and has to exit by itself.
import { once } from 'node:events';
import { ConfigMap, connect, InformerFactory } from 'kinform';

const [moment, namespace = ''] = process.argv.slice(2);
const factory = new InformerFactory(await connect(), { namespaces: [namespace] });
const maps = factory.informer(ConfigMap, { resyncMs: 10, relistMs: 60_000 });
const stop = () => {
  console.log('stopping');
  return factory.stop();
};
maps.subscribe({
  onAdd() {
    console.log('add');
    if (moment === 'handler') void stop();
  },
});
const starting = factory.start().then(
  () => console.log('started'),
  (error) => console.log(error.name),
);
if (moment !== 'handler') await once(process.stdin.resume(), 'end').then(stop);
await starting;
