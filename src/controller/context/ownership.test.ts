import { expect, test } from 'vitest';
import { Deployment, Node } from '../../api/builtins.ts';
import { isShedding, ownerKeys } from './ownership.ts';

test.each([
  [Deployment, { apiVersion: 'apps/v1beta1', kind: 'Deployment', controller: true }, ['shop/owner']],
  [Deployment, { apiVersion: 'apps/v1', kind: 'Deployment' }, []],
  [Deployment, { apiVersion: 'example.com/v1', kind: 'Deployment', controller: true }, []],
  [Node, { apiVersion: 'v1', kind: 'Node', controller: true }, ['owner']],
])('a child maps to its controller by group, kind and name: %#', (resource, reference, keys) => {
  const metadata = { namespace: 'shop', ownerReferences: [{ ...reference, name: 'owner' }] };
  expect(ownerKeys(resource, { metadata })).toEqual(keys);
});

test.each([
  [{ deletionTimestamp: 'now', finalizers: ['orphan'] }, true],
  [{ deletionTimestamp: 'now', finalizers: ['foregroundDeletion'] }, true],
  [{ deletionTimestamp: 'now', finalizers: ['example.com/x'] }, false],
  [{ finalizers: ['orphan'] }, false],
])('whether %o is shedding its children', (metadata, expected) => expect(isShedding({ metadata })).toBe(expected));
