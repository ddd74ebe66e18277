import { expect, test } from 'vitest';
import { identityTerms, matchesFields, selectedName } from './field-selector.ts';

const pod = { metadata: { name: 'a,b=c' }, spec: { nodeName: 'n1', hostNetwork: true } };

test.each([
  ['', true],
  ['spec.nodeName=n1', true],
  ['spec.nodeName==n1,metadata.name=a\\,b\\=c', true],
  ['spec.nodeName!=n1', false],
  ['spec.nodeName=', false],
  ['status.phase=Running', undefined],
  ['spec.hostNetwork=true', undefined],
  ['status.phase=Running,spec.nodeName=n2', false],
])('%j gives %s', (selector, verdict) => expect(matchesFields(selector, pod)).toBe(verdict));

test('the name and the terms that cannot stop matching are found', () => {
  const selector = 'spec.nodeName=n1,metadata.name==a\\,b,metadata.namespace!=x';
  expect([selectedName(selector), selectedName('metadata.name!=a')]).toEqual(['a,b', undefined]);
  expect(identityTerms(selector)).toBe('metadata.name==a\\,b,metadata.namespace!=x');
});
