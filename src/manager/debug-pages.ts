// The debug server's pages. They are JSON, and show names and selectors, but no text that could quote an object.
import { qualifiedName } from '../api/resource.ts';
import type { ClusterSet } from '../controller/clusters/cluster.ts';
import type { Controller } from '../controller/controller.ts';
import { busyKeys } from '../controller/inspection/inspector.ts';
import type { Inspection } from '../controller/inspection/types.ts';
import { UsageError } from '../core/errors.ts';
import { listOf, terminalSafe } from '../core/text.ts';
import type { Page, Route } from '../server/endpoints.ts';
import { partsOf } from './inspection.ts';
import type { ShardStanding, Work } from './work.ts';

/** How many keys the index names in each state of a controller. */
const MAX_LISTED = 50;
const USAGE = '/key?controller=NAME&key=NAMESPACE/NAME';

export type Inspectable = Pick<Controller, 'name' | 'definition' | 'inspect'>;

export function debugPages(
  controllers: readonly Inspectable[],
  work: Work,
  clusters: ClusterSet,
): Record<string, Route> {
  return { '/': () => indexPage(controllers, work, clusters), '/key': (query) => keyPage(controllers, query) };
}

function indexPage(controllers: readonly Inspectable[], work: Work, { added }: ClusterSet): Page {
  const entries = controllers.map(({ name, definition }) => {
    const lists = Object.entries(busyKeys(partsOf(work, definition))).map(([state, keys]) => [
      state,
      { count: keys.length, keys: keys.slice(0, MAX_LISTED) },
    ]);
    const { resource, freshness } = definition.primary;
    return { name, resource: qualifiedName(resource), cache: freshness.state, ...Object.fromEntries(lists) };
  });
  const clusters = added.map(({ name, ready, caches }) => ({
    name,
    ready,
    caches: caches.map(({ resource, freshness }) => ({ resource: qualifiedName(resource), state: freshness.state })),
  }));
  return json(200, {
    leader: work.isLeader,
    keyPage: USAGE,
    ...(work.shards && { sharding: shardingOf(work.shards) }),
    ...(clusters.length > 0 && { clusters }),
    controllers: entries,
  });
}

function shardingOf({ view, held, draining }: ShardStanding): object {
  const seen = view();
  const replicas = seen.replicas.map(({ identity, shards }) => ({
    identity,
    count: shards.length,
    shards: ranges(shards),
  }));
  return { ...seen, replicas, held: ranges(held()), draining: ranges(draining()) };
}

/** Sorted numbers on one line, as in `0-3,7`. */
function ranges(numbers: readonly number[]): string {
  const parts = numbers.map((number, index) => {
    if (numbers[index - 1] !== number - 1) return `,${number}`;
    return numbers[index + 1] === number + 1 ? '' : `-${number}`;
  });
  return parts.join('').slice(1);
}

function keyPage(controllers: readonly Inspectable[], query: URLSearchParams): Page {
  const [name, key] = [query.get('controller'), query.get('key')];
  if (name === null || key === null) return json(400, { error: `ask for ${USAGE}` });
  const controller = controllers.find((candidate) => candidate.name === name);
  if (!controller) {
    const names = controllers.map((known) => known.name);
    const error = `there is no controller named ${JSON.stringify(name)}; there are: ${listOf(names, MAX_LISTED)}`;
    return json(404, { error });
  }
  try {
    return json(200, withoutContent(controller.inspect(key)));
  } catch (error) {
    if (!(error instanceof UsageError)) throw error;
    return json(400, { error: error.message });
  }
}

/**
 * Leaves out all that could quote an object. Any error's message can: the server's validation, a webhook, a JSON parser
 * and a reconciler all quote values. An index's value is whatever its function took from an object.
 */
function withoutContent(inspection: Inspection): object {
  const { waitingFor, tracks, runs } = inspection;
  return {
    ...inspection,
    // A cache gives the message of its last failure in brackets.
    waitingFor: waitingFor?.replace(/ \(.*/s, ''),
    tracks: tracks.map((read) => ({ ...read, value: undefined })),
    runs: runs.map((run) => ({ ...run, error: run.error && { ...run.error, message: undefined } })),
  };
}

/** The page is read in a terminal, and a key may hold any character. */
function json(status: number, value: object): Page {
  const lines = JSON.stringify(value, undefined, 2).split('\n');
  return { status, contentType: 'application/json', body: `${lines.map(terminalSafe).join('\n')}\n` };
}
