import { expect, test } from 'vitest';
import { projectNames } from './names.ts';

const flags = { group: 'example.com', kind: 'App' };

test.each([
  ['Site', 'sites'],
  ['Policy', 'policies'],
  ['Gateway', 'gateways'],
  ['StorageClass', 'storageclasses'],
  ['Mailbox', 'mailboxes'],
])('the plural of %s is %s', (kind, plural) => {
  expect(projectNames('x', { ...flags, kind }).plural).toBe(plural);
});

test.each([
  ['shop', 'shop'],
  ['My Shop_v2.1', 'my-shop-v2-1'],
  ['2026', 'app-operator'],
  ['оператор', 'app-operator'],
  [`it's "$(here)"`, 'app-operator'],
  ['a'.repeat(41), 'app-operator'],
  ['', 'app-operator'],
])('the folder %j names the project %s', (folder, project) => {
  expect(projectNames(folder, flags).project).toBe(project);
});

test.each([
  [{ group: 'apps' }, '--group must be a lowercase domain name with a dot'],
  [{ group: 'Example.com' }, '--group'],
  [{ group: 'example.com/v1' }, '--group'],
  [{ group: 'example..com' }, '--group'],
  [{ group: 'example.com\n' }, '--group'],
  [{ group: 'batch.k8s.io' }, 'does not reserve'],
  [{ group: `${'a.'.repeat(123)}com` }, 'at most 253'],
  [{ kind: 'app' }, '--kind must be'],
  [{ kind: "App'" }, '--kind'],
  [{ kind: 'My-App' }, '--kind'],
  [{ kind: 'A'.repeat(60) }, '--kind'],
  [{ plural: 'Apps' }, '--plural must be'],
  [{ plural: '' }, '--plural'],
])('refuses %j', (change, message) => {
  expect(() => projectNames('x', { ...flags, ...change })).toThrow(message);
});
