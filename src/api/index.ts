export * from './builtins.ts';
export type * from './generated/index.ts';
export type { Condition, LabelSelector, ObjectMeta, OwnerReference } from './generated/meta.ts';
export { keyOf, type ObjectName, type ObjectRef } from './key.ts';
export type { Draft, KubeObject, Patch, StoredMeta } from './object.ts';
export { type CreatedFrom, type Resource, type ResourceDefinition, resource } from './resource.ts';
export { compareVersions as compareResourceVersions } from './resource-version.ts';
export type { MetadataOnly, Selected, SelectPath } from './select.ts';
