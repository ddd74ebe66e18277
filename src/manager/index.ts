export { toYaml } from '../core/yaml.ts';
export type { ListenOptions } from '../server/endpoints.ts';
export { PreflightError } from './errors.ts';
export { Manager } from './manager.ts';
export type { Manifest, ManifestOptions } from './manifests/options.ts';
export type * from './options.ts';
export type { Task } from './runnable-group.ts';
