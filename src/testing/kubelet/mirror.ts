import type { KubeObject } from '../../api/object.ts';
import type { Resource } from '../../api/resource.ts';
import type { Kube } from '../../client/client.ts';
import { sleep } from '../../core/abort.ts';
import { systemClock } from '../../core/clock.ts';

export const RETRY_MS = 100;

/**
 * Keeps `objects`, by UID, equal to the server until `signal` aborts, and lists again after any break.
 * It is not an informer, so that a fault in the informers cannot hide in the kit that tests them.
 */
export async function mirror<T extends KubeObject>(
  kube: Kube,
  resource: Resource<T>,
  objects: Map<string, T>,
  changed: (object: T) => void,
  signal: AbortSignal,
  deleted: (uid: string) => void = () => {},
): Promise<void> {
  while (!signal.aborted) {
    try {
      const { items, resourceVersion } = await kube.list(resource, { signal });
      const before = [...objects.keys()];
      objects.clear();
      for (const object of items) objects.set(object.metadata.uid, object);
      for (const uid of before) if (!objects.has(uid)) deleted(uid);
      for (const object of items) changed(object);
      for await (const event of kube.watch(resource, { resourceVersion, signal })) {
        if (event.type === 'DELETED') {
          objects.delete(event.object.metadata.uid);
          deleted(event.object.metadata.uid);
        } else if (event.type !== 'BOOKMARK') {
          objects.set(event.object.metadata.uid, event.object);
          changed(event.object);
        }
      }
    } catch {
      await sleep(systemClock, RETRY_MS, signal).catch(() => {});
    }
  }
}
