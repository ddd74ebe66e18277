export * from './api/index.ts';
export * from './core/index.ts';
