import { existsSync, statSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { connect, Node } from 'kinform';
import { expect, test } from 'vitest';
import { sharedPlane, uniqueName } from '../support/plane.ts';
import { kinformCli } from '../support/process.ts';
import { childrenOf, survivors } from '../testing/traces.ts';
import { widgets } from '../testing/widgets.ts';

test('prints the path of a working kubeconfig, and Ctrl-C removes everything', async () => {
  const { crd, Widget } = widgets();
  const file = join((await sharedPlane()).dir, `${uniqueName()}.json`);
  writeFileSync(file, JSON.stringify(crd));
  const cli = kinformCli(['sandbox', '--nodes', '2', '--crd', file]);
  await cli.waitFor('ready at https://127.0.0.1:');
  await expect.poll(() => cli.lines).toHaveLength(1);
  const [kubeconfig] = cli.lines;
  expect(statSync(kubeconfig).mode & 0o077).toBe(0);
  const kube = await connect({ kubeconfig });
  expect((await kube.list(Node)).items.map(({ metadata }) => metadata.name)).toEqual(['node-1', 'node-2']);
  expect((await kube.list(Widget)).items).toEqual([]);
  await kube.close();
  const children = childrenOf(cli.child.pid);
  expect(children.map(({ args }) => args).join()).toMatch(/etcd.*kube-apiserver|kube-apiserver.*etcd/);

  expect(await cli.kill('SIGINT')).toMatchObject({ code: 0, stdout: `${kubeconfig}\n` });
  await expect.poll(() => survivors(children)).toEqual([]);
  expect(existsSync(dirname(kubeconfig))).toBe(false);
});

test('refuses a version that is not one', async () => {
  const outcome = await kinformCli(['sandbox', '--kubernetes-version', 'newest']).exited;
  expect(outcome).toMatchObject({ code: 2, stdout: '', stderr: expect.stringContaining('such as "1.34"') });
});

test('runs a command against the sandbox, with more controllers, and ends with its exit code', async () => {
  const script = `
    kubectl create job work --image example.invalid/work:1 >&2
    until kubectl annotate pods --all kinform.test/exit-code=0 | grep annotated >&2; do sleep 0.1; done
    kubectl wait --for condition=Complete job/work --timeout 60s >&2 && echo "$KINFORM_SANDBOX" && exit 7`;
  const outcome = await kinformCli(['sandbox', '--controllers', 'job, cronjob', '--', 'sh', '-ec', script]).exited;
  expect(outcome).toMatchObject({ code: 7, stdout: expect.stringMatching(/^\S+\/kubeconfig\n$/) });
  expect(outcome.stderr).toContain(`export KUBECONFIG=${outcome.stdout}`);
  expect(existsSync(dirname(outcome.stdout))).toBe(false);
});

test('refuses controllers without the controller manager', async () => {
  const outcome = await kinformCli(['sandbox', '--controllers', 'job', '--no-controller-manager']).exited;
  expect(outcome).toMatchObject({ code: 2, stderr: expect.stringContaining('cannot be used with') });
});
