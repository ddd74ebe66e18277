export { ClaimError } from './errors.ts';
export type { Claim } from './held-claim.ts';
export type { ClaimOptions, PoolOptions } from './options.ts';
export { Pool } from './pool.ts';
export { type ReleaseOptions, releaseClaim } from './release.ts';
export { type SwapLabelOptions, type SwapLabelResult, swapLabel } from './swap-label.ts';
