export { VolumeAttachmentsError } from './attachments.ts';
export { ClusterView } from './cluster-view.ts';
export type { DepartureOptions } from './node-index.ts';
export type { ClusterViewOptions } from './options.ts';
export type { NodeView, PodView, View, VolumeAttachmentView } from './views.ts';
