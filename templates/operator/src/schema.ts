import { defineResource, type ObjectOf } from 'kinform';
import { z } from 'zod';

// This gives both the TypeScript type and the CRD. The API server enforces the bounds and fills in the defaults,
// and `kubectl explain` shows the descriptions.
export const App = defineResource({
  group: 'example.com',
  version: 'v1',
  kind: 'App',
  plural: 'apps',
  namespaced: true,
  spec: z.object({
    image: z.string().min(1).describe('The container image to run.'),
    replicas: z.int().min(0).max(100).default(1).describe('How many pods to run.'),
  }),
  // Every status also has `conditions` and `observedGeneration`.
  status: z.object({
    availableReplicas: z.int().optional(),
  }),
  printerColumns: [
    { name: 'Image', jsonPath: '.spec.image' },
    { name: 'Available', jsonPath: '.status.availableReplicas' },
  ],
});

export type App = ObjectOf<typeof App>;
