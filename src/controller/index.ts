export type * from './clusters/types.ts';
export type { Controller } from './controller.ts';
export { HotLoopError, NotOwnedError, ObsoleteError, StaleCacheError, TerminalError } from './errors.ts';
export type * from './inspection/types.ts';
export type * from './options.ts';
export { annotationsChanged, generationChanged, labelsChanged, type Predicate } from './predicates.ts';
export type * from './types.ts';
