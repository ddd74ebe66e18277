export type { Controller } from './controller.ts';
export { HotLoopError, NotOwnedError, PreflightError, StaleCacheError, TerminalError } from './errors.ts';
export { Manager } from './manager.ts';
export type * from './options.ts';
export { annotationsChanged, generationChanged, labelsChanged, type Predicate } from './predicates.ts';
export type { Task } from './shift.ts';
export type * from './types.ts';
