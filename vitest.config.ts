import { fileURLToPath } from 'node:url';
import { defineConfig } from 'vitest/config';
import { Tally } from './test/support/tally.ts';

const source = (path: string): string => fileURLToPath(new URL(`src/${path}`, import.meta.url));

const alias = [
  { find: /^kinform$/, replacement: source('index.ts') },
  { find: /^kinform\/(protect|testing)$/, replacement: source('$1/index.ts') },
];

export default defineConfig({
  test: {
    // Cluster tests mostly wait, so more workers than cores pays.
    maxWorkers: 4,
    reporters: ['default', new Tally()],
    projects: [
      {
        resolve: { alias },
        test: { name: 'unit', isolate: false, include: ['{src,soak}/**/*.test.ts'], testTimeout: 60_000 },
      },
      {
        resolve: { alias },
        test: {
          name: 'cluster',
          include: ['test/**/*.test.ts', 'examples/**/*.test.ts'],
          globalSetup: 'test/support/global-setup.ts',
          setupFiles: 'test/support/after-file.ts',
          isolate: false,
          unstubEnvs: true,
          testTimeout: 120_000,
          hookTimeout: 120_000,
          expect: { poll: { timeout: 45_000, interval: 25 } },
        },
      },
    ],
  },
});
