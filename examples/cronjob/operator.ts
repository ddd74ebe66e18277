import { AdmissionDenied, Job, type Kube, Manager, type ManagerOptions } from 'kinform';
import { CronJobV1, CronJobV2, converters } from './api.ts';
import { parseSchedule, reconcile } from './controller.ts';

export const name = 'cronjob-operator';

export function cronJobOperator(kube: Kube, options: ManagerOptions = {}): Manager {
  const manager = new Manager(kube, { leaderElection: { name }, webhooks: { name }, ...options });
  manager.conversion(CronJobV1, CronJobV2, converters);
  // The server converts a request for v2 first, so these see every version.
  manager
    .webhook(CronJobV1)
    .mutate(({ spec: { jobTemplate } = {} }) => {
      // A pod's own default is Always, which a Job refuses.
      const pod = jobTemplate?.spec?.template?.spec;
      if (pod) pod.restartPolicy ??= 'Never';
    })
    .validate(({ metadata, spec }) => {
      // A Job's name has at most 63 characters, and the minute takes up to 11.
      if (String(metadata.name).length > 52) throw new AdmissionDenied('the name may have at most 52 characters');
      try {
        parseSchedule(spec.schedule);
      } catch (error) {
        throw new AdmissionDenied(`the schedule is not valid: ${(error as Error).message}`);
      }
    });
  manager
    .controller(CronJobV1)
    .owns(Job, { verbs: ['create', 'delete'] })
    .reconcile((cronJob, ctx) => reconcile(cronJob, ctx, kube.clock));
  return manager;
}
