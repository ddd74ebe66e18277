import { connect } from 'kinform';
import { createManager, IN_SANDBOX, NAME } from './operator.ts';

// `npm run dev` sets this to the sandbox's kubeconfig. In a pod it is unset, and the service account is used.
const sandbox = process.env.KINFORM_SANDBOX;

const kube = await connect({ kubeconfig: sandbox, fieldManager: NAME });
try {
  const manager = sandbox ? createManager(kube, IN_SANDBOX) : createManager(kube);
  // A task runs once the caches have synced and this process leads.
  manager.add(() => console.error(`${NAME} is running`));
  // Runs until SIGTERM or Ctrl-C, and then finishes the work in progress.
  await manager.run();
} catch (error) {
  console.error(error instanceof Error ? error.message : error);
  process.exitCode = 1;
} finally {
  await kube.close();
}
