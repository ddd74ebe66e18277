/// <reference types="node" preserve="true" />
import './core/bundled-require.ts';

export * from './api/index.ts';
export * from './cache/index.ts';
export * from './claim/index.ts';
export * from './client/index.ts';
export * from './cluster/index.ts';
export * from './controller/index.ts';
export * from './core/index.ts';
export * from './crd/index.ts';
export * from './election/index.ts';
export * from './events/index.ts';
export * from './labels/index.ts';
export * from './manager/index.ts';
export * from './queue/index.ts';
export * from './webhook/index.ts';
