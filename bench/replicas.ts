// A group of sharded replicas, each a process, and the record of what they ran.
import { readFileSync, writeFileSync } from 'node:fs';
import { inParallel } from '../src/core/parallel.ts';
import { until } from '../src/core/until.ts';
import {
  annotationOf,
  type Entry,
  HEARTBEAT_PREFIX,
  shardsOf,
  TABLE_ANNOTATION,
  type Table,
} from '../src/election/shards/table.ts';
import { ConfigMap, type Kube, Lease, offlineClient } from '../src/index.ts';
import { type Lab, NEVER } from './lab.ts';
import { type StartedSubject, startSubject } from './subject.ts';
import type { ReplicaCommands, ReplicaJob } from './subjects/replica.ts';
import { type DeployedOperator, LEASE_NAME, type Operator, shardedManager } from './subjects/sharded-manager.ts';

const AT_ONCE = 16;

export interface Run {
  readonly key: string;
  readonly began: number;
  /** Undefined while it is under way, or if its process was killed. */
  ended?: number;
}

export interface Replica extends StartedSubject<ReplicaCommands> {
  readonly identity: string;
  /** Every run so far that waited on outside work, oldest first. */
  runs(): Run[];
}

type Job = Omit<ReplicaJob, 'identity' | 'logFile'>;

/** Applies the operator's manifests, and creates its keys: the ConfigMaps `app-0`, `app-1` and so on. */
export async function deploy({ plane }: Lab, operator: Operator, keys: number): Promise<DeployedOperator> {
  const { namespace } = operator;
  const manager = shardedManager(offlineClient(), operator);
  const { kubeconfig } = await plane.deploy(
    await manager.manifests({ name: namespace, namespace, image: 'example.com/bench:1' }),
  );
  const kube = await plane.connect({ rateLimit: { qps: Infinity, burst: 1 } });
  const names = Array.from({ length: keys }, (_, id) => `app-${id}`);
  await inParallel(names, AT_ONCE, (name) => kube.create(ConfigMap, { metadata: { namespace, name } }));
  return { ...operator, kubeconfig };
}

let started = 0;

export class Replicas {
  /** Oldest first. */
  readonly live: Replica[] = [];
  readonly #lab: Lab;
  readonly #kube: Kube;
  readonly #job: Job;

  constructor(lab: Lab, kube: Kube, job: Job) {
    this.#lab = lab;
    this.#kube = kube;
    this.#job = job;
  }

  async add(count = 1): Promise<void> {
    await Promise.all(Array.from({ length: count }, () => this.#start()));
  }

  /** Ends the oldest replica. After SIGTERM, it waits for the shutdown. */
  async removeOldest(signal: 'SIGTERM' | 'SIGKILL'): Promise<void> {
    const replica = this.live.shift() as Replica;
    replica.kill(signal);
    if (signal === 'SIGTERM') await replica.call('stopped');
    await replica.close();
  }

  async removeAll(): Promise<void> {
    await Promise.all([...this.live].map(() => this.removeOldest('SIGTERM')));
  }

  /** Resolves once the live replicas have all the shards in even numbers. */
  async balanced(): Promise<void> {
    const isEven = async (): Promise<boolean> => {
      const { replicas, shards } = tableOf(await this.#lease());
      const least = Math.floor(shards / this.live.length);
      const hasQuota = (entry: Entry): boolean =>
        [least, least + 1].includes(shardsOf(entry).length) &&
        this.live.some(({ identity }) => identity === entry.identity);
      return replicas.every(hasQuota) && replicas.flatMap(shardsOf).length === shards;
    };
    await until('the shards to be spread evenly', isEven, NEVER);
  }

  /** Has each of the `keys` run once, with a wait of `waitMs`, and resolves when they all have. */
  async runAll(keys: number, waitMs: number): Promise<void> {
    await Promise.all(this.live.map((replica) => replica.call('triggerAll', waitMs)));
    const haveRun = async (): Promise<boolean> => {
      const counts = await Promise.all(this.live.map((replica) => replica.call('keysDone')));
      return counts.reduce((sum, count) => sum + count) >= keys;
    };
    await until('every key to run', haveRun, NEVER);
  }

  /** Resolves just after the oldest replica's next heartbeat. */
  async heartbeatOfOldest(): Promise<void> {
    const read = async (): Promise<string | undefined> => {
      const lease = await this.#lease();
      const entry = tableOf(lease).replicas.find(({ identity }) => identity === this.live[0]?.identity);
      return annotationOf(lease, HEARTBEAT_PREFIX + entry?.id);
    };
    const before = await read();
    await until('a heartbeat', async () => (await read()) !== before, NEVER);
  }

  #lease(): Promise<Lease> {
    return this.#kube.get(Lease, { namespace: this.#job.namespace, name: LEASE_NAME });
  }

  async #start(): Promise<void> {
    const identity = `replica-${++started}`;
    const logFile = this.#lab.workspace.path(`${identity}.log`);
    writeFileSync(logFile, '');
    const subject = startSubject<ReplicaCommands>(this.#lab, 'replica');
    this.live.push({ ...subject, identity, runs: () => runsIn(readFileSync(logFile, 'utf8')) });
    await subject.call('start', { ...this.#job, identity, logFile });
  }
}

function tableOf(lease: Lease): Table {
  return JSON.parse(annotationOf(lease, TABLE_ANNOTATION) ?? '');
}

function runsIn(log: string): Run[] {
  const runs: Run[] = [];
  const latest = new Map<string, Run>();
  for (const line of log.split('\n').slice(0, -1)) {
    const [event, key, at] = line.split(' ') as [string, string, string];
    if (event === 'ended') (latest.get(key) as Run).ended = Number(at);
    else {
      const run = { key, began: Number(at) };
      runs.push(run);
      latest.set(key, run);
    }
  }
  return runs;
}
