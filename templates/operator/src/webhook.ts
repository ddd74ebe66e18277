import { AdmissionDenied, type Manager } from 'kinform';
import { App } from './schema.ts';

// The API server calls these before it stores a new or changed App. Prefer the schema for what it can express.
export function addWebhook(manager: Manager): void {
  manager
    .webhook(App)
    // Return the object as it should be stored. A schema cannot give a label a default.
    .mutate((app) => {
      const labels = { 'example.com/team': 'unassigned', ...app.metadata.labels };
      return { ...app, metadata: { ...app.metadata, labels } };
    })
    // Throw to refuse the request. The user sees the message.
    .validate((app) => {
      const { image } = app.spec;
      if (!/:[^/]+$/.test(image) || image.endsWith(':latest')) {
        throw new AdmissionDenied(`pin the image ${image} to a version or a digest`);
      }
    });
}
