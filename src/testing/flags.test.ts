import { expect, test } from 'vitest';
import { apiServerFlags } from './flags.ts';

test.each([
  [{}, '1.34.3', '3.6.4', 'true'],
  [{}, '1.34.3', '3.4.16', 'true WatchList=false'],
  [{}, '1.34.3', '3.5.9', 'true WatchList=false'],
  [{}, '1.29.4', '3.4.16', 'true'],
  [{ watchCache: false }, '1.34.3', '3.4.16', 'false'],
  [{ streamingLists: true }, '1.34.3', '3.4.16', 'false WatchList=true'],
  [{ streamingLists: true }, '1.34.3', '3.5.13', 'true WatchList=true'],
  [{ streamingLists: true, watchCache: true }, '1.34.3', '3.4.16', 'true WatchList=true'],
])('%j on %s with etcd %s sets the watch cache and gate to %s', (options, version, etcdVersion, expected) => {
  const flags = apiServerFlags(options, { version, etcdVersion }, 1, '');
  expect(flags.flatMap((flag) => /^--(?:watch-cache|feature-gates)=(.*)/.exec(flag)?.[1] ?? []).join(' ')).toBe(
    expected,
  );
});
