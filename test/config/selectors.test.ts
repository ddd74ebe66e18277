import { ConfigMap, formatSelector, LimitError } from 'kinform';
import { expect, test } from 'vitest';
import { MAX_SELECTOR_LENGTH } from '../../src/core/limits.ts';
import { admin, namespace } from './cluster.ts';

/** A selector of about `length` characters that matches `app=web`. */
function selectorOf(length) {
  const values = Array.from({ length: Math.floor(length / 64) - 1 }, (_, index) => String(index).padStart(63, 'v'));
  return `app in (web,${values})`;
}

test('the limit on selectors lies above what the server takes', async () => {
  await admin.create(ConfigMap, { metadata: { namespace, name: 'web', labels: { app: 'web' } } });
  const list = (labelSelector) => admin.list(ConfigMap, { namespace, labelSelector });
  expect((await list(selectorOf(900_000))).items).toHaveLength(1);

  const longest = formatSelector(selectorOf(MAX_SELECTOR_LENGTH));
  await expect(list(longest)).rejects.toThrow(/the server takes \d+/);
  await expect(list(selectorOf(MAX_SELECTOR_LENGTH + 200))).rejects.toThrow(LimitError);
  expect((await list('app=web')).items).toHaveLength(1);
});
