import { defineResource } from 'kinform';
import { expect, test } from 'vitest';
import { z } from 'zod';
import { sharedPlane, uniqueName } from '../support/plane.ts';

test('an error in a discriminated union names the fields of the branch that was meant', async () => {
  const plane = await sharedPlane();
  const target = z.discriminatedUnion('type', [
    z.object({ type: z.literal('s3'), bucket: z.string().min(3) }),
    z.object({ type: z.literal('pvc'), claimName: z.string().min(3) }),
  ]);
  const names = { group: `${uniqueName()}.example.com`, kind: 'Backup', plural: 'backups', namespaced: false };
  const Backup = defineResource({ ...names, version: 'v1', spec: z.object({ target }) });
  await plane.installCrd(Backup);
  const kube = await plane.connect();
  const faultyFields = (target) =>
    kube.create(Backup, { metadata: { name: 'a' }, spec: { target } }, { dryRun: true }).then(
      () => [],
      ({ status }) => status.details.causes.map(({ field }) => field).filter((field) => field.startsWith('spec')),
    );
  const targets = [
    { type: 'pvc' },
    { type: 'pvc', claimName: 'x' },
    { type: 's3' },
    { type: 'ftp' },
    {},
    { type: 's3', bucket: 'abc' },
  ];
  expect(await Promise.all(targets.map(faultyFields))).toEqual(
    ['claimName', 'claimName', 'bucket', 'type', 'type'].map((field) => [`spec.target.${field}`]).concat([[]]),
  );
});
