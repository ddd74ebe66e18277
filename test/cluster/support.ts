import { ClusterView, type ClusterViewOptions, type Kube, VolumeAttachment } from 'kinform';
import { onTestFinished } from 'vitest';

export function viewOf(kube: Kube, options: ClusterViewOptions) {
  const cluster = new ClusterView(kube, options);
  onTestFinished(() => cluster.stop());
  return cluster;
}

export function attach(kube: Kube, name: string, nodeName: string) {
  const spec = { attacher: 'csi.kinform.test', nodeName, source: { persistentVolumeName: name } };
  return kube.create(VolumeAttachment, { metadata: { name }, spec });
}
