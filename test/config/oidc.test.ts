import { startControlPlane } from 'kinform/testing';
import { expect, onTestFinished, test } from 'vitest';
import { parse } from 'yaml';
import { kubectlWhoami, open, whoami } from './cluster.ts';
import { base64, kubeconfigOf, scratch } from './fixtures.ts';
import { CLIENT_ID, startProvider } from './oidc-provider.ts';

test('kinform and kubectl take turns to renew the oidc tokens of one kubeconfig', async () => {
  const files = scratch();
  const provider = await startProvider();
  const plane = await startControlPlane({
    apiServerArgs: [
      `--oidc-issuer-url=${provider.issuer}`,
      `--oidc-client-id=${CLIENT_ID}`,
      `--oidc-ca-file=${files.write('idp.crt', provider.ca)}`,
      '--oidc-username-prefix=oidc:',
    ],
  });
  onTestFinished(() => plane.stop());
  const cluster = { server: plane.url, 'certificate-authority-data': base64(plane.ca) };
  const save = (user) => files.write('config', kubeconfigOf(cluster, user));
  const saved = () => parse(files.read('config')).users[0].user['auth-provider'].config;
  const setIdToken = (token) => files.write('config', files.read('config').replace(saved()['id-token'], token));
  const ann = { username: 'oidc:ann' };

  // The server fetches the provider's keys some time after it starts.
  const probe = await open({ kubeconfig: save({ token: provider.idToken(3_600_000) }) });
  await expect.poll(() => whoami(probe).catch(String), { interval: 250 }).toMatchObject(ann);

  const kubeconfig = save(provider.user());
  const kube = await open({ kubeconfig });
  expect(await Promise.all([whoami(kube), whoami(kube), whoami(kube)])).toMatchObject([ann, ann, ann]);
  expect(await kubectlWhoami(kubeconfig)).toMatchObject(ann);
  expect(provider.grants).toHaveLength(1);

  // kubectl renews with the refresh token that kinform saved, and a client that was opened earlier takes up its tokens.
  setIdToken(provider.idToken(-60_000));
  const earlier = await open({ kubeconfig });
  expect(await kubectlWhoami(kubeconfig)).toMatchObject(ann);
  expect(await whoami(earlier)).toMatchObject(ann);
  expect(provider.grants).toHaveLength(2);

  // After a 401, kinform renews with the refresh token that kubectl saved.
  setIdToken(provider.idToken(3_600_000, { aud: 'another client' }));
  expect(await whoami(await open({ kubeconfig }))).toMatchObject(ann);
  expect(await kubectlWhoami(kubeconfig)).toMatchObject(ann);
  expect(provider.grants).toHaveLength(3);
  expect(saved()).toMatchObject(provider.latest);
});
