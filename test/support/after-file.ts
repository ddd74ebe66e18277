// Test files share their worker's modules, so each ends what it began.
import { afterAll, vi } from 'vitest';
import { detachSharedPlane } from './plane.ts';
import { killSpawned } from './process.ts';

afterAll(async () => {
  vi.unstubAllEnvs();
  await killSpawned();
  await detachSharedPlane();
});
