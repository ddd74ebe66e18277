// Stops proxies just after a heal, when each is closing the connection of a client that left during the partition.
import { startControlPlane } from 'kinform/testing';

const plane = await startControlPlane();
for (let ticks = 0; ticks < 4; ticks++) {
  const proxy = await plane.proxy();
  const kube = await proxy.connect();
  await kube.request({ path: '/version' });
  proxy.partition();
  await kube.close();
  // The client's FIN reaches the proxy's socket while this request makes its round trip.
  await (await plane.connect()).request({ path: '/version' });
  proxy.heal();
  for (let tick = 0; tick < ticks; tick++) await new Promise((resolve) => process.nextTick(resolve));
  await proxy.stop();
}
await plane.stop();
console.log('stopped');
