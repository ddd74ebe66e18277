import {
  isMissingObject,
  type Kube,
  type KubeObject,
  type ObjectRef,
  type RequestOptions,
  type Resource,
} from '../index.ts';

/**
 * A consistent read, which gives undefined if the API server says that the object does not exist. A 404 that names no
 * object comes from a proxy and proves nothing, so it is thrown.
 */
export async function readObject<T extends KubeObject>(
  kube: Kube,
  resource: Resource<T>,
  ref: ObjectRef,
  options: RequestOptions,
): Promise<T | undefined> {
  try {
    return await kube.get(resource, ref, options);
  } catch (error) {
    if (isMissingObject(error)) return undefined;
    throw error;
  }
}
