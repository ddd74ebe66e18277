export { InformerFactory } from './factory.ts';
export type { FactoryOptions, InformerOptions } from './options.ts';
export type * from './types.ts';
