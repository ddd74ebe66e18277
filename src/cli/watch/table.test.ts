import { expect, test } from 'vitest';
import { Deployment, Node, Pod, Service } from '../../api/builtins.ts';
import { resource } from '../../api/resource.ts';
import { age, columnsOf } from './columns.ts';
import { cellsOf, clip, Grid } from './layout.ts';
import { CAPACITY, RecentObjects } from './recent.ts';
import { fieldSelectorOf, parseTarget } from './target.ts';

const App = resource({ group: 'example.com', version: 'v1', kind: 'App', plural: 'apps', namespaced: true });
const spec = { containers: [{}, {}] };
const container = (state, ready = false) => ({ state, ready, started: ready, restartCount: 1 });
const up = container({ running: {} }, true);
const done = container({ terminated: { reason: 'Completed', exitCode: 0 } });
const crashing = container({ waiting: { reason: 'CrashLoopBackOff' } });

test.each([
  [Pod, { spec, status: { phase: 'Running', containerStatuses: [up, crashing] } }, '1/2 CrashLoopBackOff 2'],
  [Pod, { spec, status: { phase: 'Running', containerStatuses: [done, up] } }, '1/2 Running 2'],
  [Pod, { spec, status: { phase: 'Succeeded', containerStatuses: [done, done] } }, '0/2 Completed 2'],
  [Pod, { spec, status: { phase: 'Pending', initContainerStatuses: [done, crashing] } }, '0/2 Init:CrashLoopBackOff 0'],
  [
    Pod,
    { spec, status: { phase: 'Running', initContainerStatuses: [up], containerStatuses: [up, up] } },
    '2/2 Running 2',
  ],
  [Pod, { spec, status: { phase: 'Failed', reason: 'Evicted' } }, '0/2 Evicted 0'],
  [Pod, { spec, metadata: { deletionTimestamp: 'now' } }, '0/2 Terminating 0'],
  [Node, { spec: { unschedulable: true }, status: { conditions: [{ type: 'Ready' }] } }, 'NotReady,SchedulingDisabled'],
  [Deployment, { spec: { replicas: 3 }, status: { readyReplicas: 2, updatedReplicas: 1 } }, '2/3 1 0'],
  [Service, { spec: { type: 'ExternalName' } }, 'ExternalName - -'],
  [App, { status: { conditions: [{ type: 'Ready', status: 'False', reason: 'NoQuota' }] } }, 'NotReady:NoQuota'],
])('row %#', (kind, object, cells) => {
  expect(
    cellsOf(columnsOf(kind, {}), { metadata: {}, ...object } as never, 0)
      .slice(1, -1)
      .join(' '),
  ).toBe(cells);
});

test('ages', () => {
  expect([-5, 119, 120, 7200, 172_800].map((seconds) => age(seconds * 1000))).toEqual(['0s', '119s', '2m', '2h', '2d']);
});

test('aligns and clips by terminal cells, not by characters', () => {
  const grid = new Grid([]);
  grid.fit(['日本語', 'x']);
  expect([grid.line(['日本語', 'x']), grid.line(['ab', 'y'])]).toEqual(['日本語   x', 'ab       y']);
  expect([clip('日本語', 6), clip('日本語', 4), clip('👩‍🚀'.repeat(1e5), 5)]).toEqual(['日本語', '日…', '👩‍🚀👩‍🚀…']);
});

test('a name stays a name in the field selector', () => {
  expect(fieldSelectorOf(parseTarget('clusterrole', 'a,b=c'), 'x=y')).toBe('metadata.name=a\\,b\\=c,x=y');
  expect(fieldSelectorOf(parseTarget('pods', undefined), undefined)).toBeUndefined();
});

test('a cache larger than the screen shows its latest changes, and is listed only when those are gone', () => {
  const objects = new Map(Array.from({ length: 5 * CAPACITY }, (_, i) => [`o${i}`, { metadata: { name: `o${i}` } }]));
  let lists = 0;
  const recent = new RecentObjects({
    get: (key) => objects.get(key),
    list: () => ++lists && [...objects.values()],
    get size() {
      return objects.size;
    },
  } as never);
  const names = (count) => recent.pick(count).map(({ metadata }) => metadata.name);
  for (const object of [...objects.values(), objects.get('o7')]) recent.changed(object as never);
  expect([names(2), names(0), lists]).toEqual([['o7', `o${5 * CAPACITY - 1}`], [], 0]);
  for (const [key, object] of [...objects].slice(3)) {
    objects.delete(key);
    recent.deleted(object as never);
  }
  expect([names(10), names(10), lists]).toEqual([['o0', 'o1', 'o2'], ['o0', 'o1', 'o2'], 1]);
});
