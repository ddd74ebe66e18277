import { ApiError, ConfigMap, ConnectionError, Deployment, type Kube, Namespace, Pod, TimeoutError } from 'kinform';
import { App } from '../examples/operator/operator.ts';
import type { Dice } from './dice.ts';
import { NAMESPACES } from './protocol.ts';

const APPS = 4;
const POOL = 8;
export const GUARDED_PODS = 20;
/** What the generator derives from the default `maxUnavailable` of 25%. */
export const MINIMUM = 15;

/** The cluster's users, who keep changing things. New objects get new names, so that whatever is kept by key shows. */
export class Churn {
  readonly counts = { writes: 0, admitted: 0, denied: 0 };
  readonly #kube: Kube;
  readonly #dice: Dice;

  constructor(kube: Kube, dice: Dice) {
    this.#kube = kube;
    this.#dice = dice;
  }

  async setUp(): Promise<void> {
    for (const name of Object.values(NAMESPACES)) await this.#kube.create(Namespace, { metadata: { name } });
    const labels = { app: 'web' };
    const template = { metadata: { labels }, spec: { containers: [{ name: 'web', image: 'example.com/web:1' }] } };
    await this.#kube.create(Deployment, {
      metadata: { namespace: NAMESPACES.guarded, name: 'web' },
      spec: { replicas: GUARDED_PODS, selector: { matchLabels: labels }, template },
    });
    for (let made = 0; made < POOL; made++) await this.#changePool();
  }

  /** One change of each kind. One that an outage or a race defeats is dropped. */
  async step(): Promise<void> {
    for (const result of await Promise.allSettled([this.#changeApp(), this.#changePool(), this.#deletePods()])) {
      if (result.status === 'fulfilled') this.counts.writes++;
      else if (![ApiError, ConnectionError, TimeoutError].some((type) => result.reason instanceof type))
        throw result.reason;
    }
  }

  async #changeApp(): Promise<unknown> {
    const namespace = NAMESPACES.apps;
    const spec = { image: `example.com/app:${this.#dice.below(2)}`, replicas: this.#dice.below(3) };
    const { items } = await this.#kube.list(App, { namespace });
    if (items.length < APPS) return this.#kube.create(App, { metadata: { namespace, generateName: 'app-' }, spec });
    const app = this.#dice.pick(items);
    return this.#dice.below(3) ? this.#kube.patch(App, app, { spec }) : this.#kube.delete(App, app);
  }

  async #changePool(): Promise<unknown> {
    const namespace = NAMESPACES.pool;
    const { items } = await this.#kube.list(ConfigMap, { namespace });
    if (items.length < POOL) return this.#kube.create(ConfigMap, { metadata: { namespace, generateName: 'seat-' } });
    const seat = this.#dice.pick(items);
    const data = { note: `é€😀 ${this.counts.writes}` };
    return this.#dice.below(8) ? this.#kube.patch(ConfigMap, seat, { data }) : this.#kube.delete(ConfigMap, seat);
  }

  /** Asks for more than the budget has, all at once, by deletion and by eviction. */
  async #deletePods(): Promise<void> {
    const { items } = await this.#kube.list(Pod, { namespace: NAMESPACES.guarded });
    const ready = items.filter(isAvailable);
    const victims = ready.filter(() => this.#dice.below(5) < 2);
    const remove = (pod: Pod): Promise<unknown> =>
      this.#dice.below(2) ? this.#kube.delete(Pod, pod, { retry: false }) : this.#kube.evict(pod, { retry: false });
    for (const result of await Promise.allSettled(victims.map(remove))) {
      if (result.status === 'fulfilled') this.counts.admitted++;
      else if (result.reason.message.includes('PodProtector')) this.counts.denied++;
    }
  }
}

export function isAvailable({ metadata, status }: Pod): boolean {
  return !metadata.deletionTimestamp && !!status?.conditions?.some((it) => it.type === 'Ready' && it.status === 'True');
}
