// Drives the real state machine through seeded histories of faults, against a model of the API server and the fence.
import { describe, expect, test } from 'vitest';
import { acquired, expiresAt, microTime, NOTHING_OBSERVED, observe, released, sameTerm } from '../record.ts';
import { Replica } from './replica.ts';
import { partOf, TABLE_ANNOTATION } from './table.ts';

const HISTORIES = 10_000;
const BATCH = 1000;
const TIMINGS = { leaseDurationMs: 1000, renewDeadlineMs: 667, retryPeriodMs: 200 };
const HASTY_TIMINGS = { leaseDurationMs: 500, renewDeadlineMs: 333, retryPeriodMs: 200 };
/** The fastest clock runs just under leaseDurationMs / renewDeadlineMs times as fast as the slowest. */
const RATES = [0.82, 1, 1.22];
const FAULTS_END_AT = 2500;
const MUST_SETTLE_BY = FAULTS_END_AT + 8000;
const LONGEST_DELAY = 1500;
/** Identities that look like terms, which the fence must not be misled by. */
const IDENTITIES = ['pod', '0@1', 'x"1@1', '"leader@1"'];

/** The API server's handling of one Lease. */
class Server {
  lease = undefined;
  #version = 0;

  /** Returns false if a condition of the request does not hold. */
  handle(request) {
    if (request.verb === 'get') return true;
    const next = this.#after(request);
    if (next) this.lease = { ...next, metadata: { ...next.metadata, resourceVersion: ++this.#version } };
    return Boolean(next);
  }

  allows(request) {
    return Boolean(this.#after(request));
  }

  /** The fence's admission policy. */
  accepts({ holder, acquireTime, term }) {
    const { spec, metadata } = this.lease;
    if (spec.holderIdentity !== holder || spec.acquireTime !== acquireTime) return false;
    return !term || metadata.annotations[TABLE_ANNOTATION].includes(`"${term}"`);
  }

  #after({ verb, annotations = {}, spec, lease, operations }) {
    if (verb === 'create') return !this.lease && { metadata: { annotations }, spec };
    if (verb === 'update') return lease.metadata.resourceVersion === this.#version && lease;
    const next = { metadata: { annotations: { ...this.lease.metadata.annotations } }, spec: { ...this.lease.spec } };
    for (const { op, path, value } of operations) {
      const [first, second, third] = path.slice(1).split('/');
      const parent = third ? next[first][second] : second ? next[first] : next;
      const key = third?.replace('~1', '/') ?? second ?? first;
      if (op === 'test' ? parent[key] !== value : op !== 'add' && !(key in parent)) return false;
      if (op === 'remove') delete parent[key];
      else parent[key] = value;
    }
    return next;
  }
}

/** One history: true time, the network, and the checks that span processes. */
class World {
  now = 0;
  server = new Server();
  processes = [];
  /** All work that has begun, oldest first. */
  works = [];
  #queue = [];
  #state;
  #ids = 0;

  constructor(seed, counts, { drains = true, rates = RATES }) {
    this.#state = Math.imul(seed, 0x9e3779b1) | 1;
    Object.assign(this, { counts, drains, rates });
    this.shards = 2 + Math.floor(this.random() * 5);
    this.faultRate = this.pick([0, 0.05, 0.25]);
  }

  random() {
    this.#state ^= this.#state << 13;
    this.#state ^= this.#state >>> 17;
    this.#state ^= this.#state << 5;
    return (this.#state >>> 0) / 2 ** 32;
  }

  pick(choices) {
    return choices[Math.floor(this.random() * choices.length)];
  }

  newId() {
    return (Math.imul(++this.#ids, 0x2545f491) >>> 0).toString(16);
  }

  count(what) {
    this.counts[what] = (this.counts[what] ?? 0) + 1;
  }

  after(ms, action) {
    const event = { at: this.now + ms, action };
    let i = this.#queue.length;
    for (; i > 0 && this.#queue[i - 1].at <= event.at; i--) this.#queue[i] = this.#queue[i - 1];
    this.#queue[i] = event;
  }

  runUntil(time) {
    for (let events = 0; this.#queue.at(-1)?.at <= time; events++) {
      if (events > 100_000) throw new Error('a process does not wait between its steps');
      const { at, action } = this.#queue.pop();
      this.now = at;
      action();
    }
    this.now = time;
  }

  /** Calls `done` with `ok`, `outrun` or `timeout`. A request that has timed out may still land. */
  send(process, request, done) {
    const timeoutMs = process.settings.renewDeadlineMs / 2 / process.rate;
    const isFaulty = this.now < FAULTS_END_AT && this.random() < this.faultRate;
    const fault = this.now < process.cutUntil ? 'late' : isFaulty && this.pick(['late', 'unanswered', 'slow']);
    const out = this.random() * (fault === 'late' ? LONGEST_DELAY : 10);
    const back = fault === 'unanswered' ? Infinity : this.random() * (fault === 'slow' ? timeoutMs : 10);
    const timesOut = out + back > timeoutMs;
    if (timesOut) process.after(timeoutMs, () => done('timeout'));
    this.after(out, () => {
      const ok = this.server.handle(request);
      const { lease } = this.server;
      if (!ok) this.count(out > timeoutMs ? 'late Lease write refused' : 'race lost');
      else if (timesOut && request.verb !== 'get')
        this.count(out > timeoutMs ? 'late Lease write stored' : 'answer lost');
      if (!timesOut) process.after(back, () => done(ok ? 'ok' : 'outrun', lease));
    });
  }

  begin(work) {
    this.checkAlone(work);
    for (const earlier of this.works) if (shareKeys(earlier, work)) earlier.succeeded = true;
    this.works.push(work);
    if (this.random() < 0.3) this.write(work);
  }

  checkAlone(work) {
    for (const other of this.works) {
      if (other !== work && shareKeys(other, work) && isRunning(other)) {
        throw new Error(`part ${work.part} is ${other.released ? 'running' : 'valid'} in two places`);
      }
    }
  }

  /** A write of the work's own, which the network may hold for long. */
  write(work) {
    if (!isRunning(work)) return;
    this.after(this.random() * LONGEST_DELAY, () => {
      const isDamaged = this.server.lease.metadata.annotations[TABLE_ANNOTATION] === '{';
      const stored = this.server.accepts(work);
      if (stored && work.succeeded) throw new Error(`the fence stored a write of the ended term ${work.term}`);
      if (!stored && isRunning(work) && !isDamaged) throw new Error(`the fence refused the current term ${work.term}`);
      this.count(stored ? 'fenced write stored' : 'fenced write refused');
    });
  }
}

/** A plain leader has every key, and shards of different counts cut across each other. */
function shareKeys(a, b) {
  return a.part === b.part || a.process.settings.shards !== b.process.settings.shards;
}

/** Work runs until it has finished or its guard throws. Releasing it does not stop it. */
function isRunning({ finished, process, validity }) {
  return !finished && !process.gone && process.monotonic() < validity.until;
}

class Process {
  gone = false;
  /** It has been told to stop. A frozen process begins `stopping` only when it wakes. */
  signalled = false;
  stopping = false;
  frozenUntil = 0;
  cutUntil = 0;

  constructor(world, settings) {
    this.world = world;
    this.settings = { ...TIMINGS, fence: true, ...settings };
    this.rate = world.pick(world.rates);
    this.origin = world.random() * 1e6;
    this.wallOffset = 1.7e12 + Math.round((world.random() - 0.5) * 1e8);
    world.processes.push(this);
  }

  monotonic() {
    return this.origin + this.world.now * this.rate;
  }

  wall() {
    return this.wallOffset + Math.floor(this.world.now);
  }

  /** A frozen process does nothing while its clocks run on. */
  after(ms, action) {
    this.world.after(ms, () => {
      if (this.world.now < this.frozenUntil) this.after(this.frozenUntil - this.world.now, action);
      else if (!this.gone) action();
    });
  }
}

/** Does for a `Replica` what `ShardGroup` and a controller do. */
class ShardedProcess extends Process {
  works = new Map();
  #validity;
  #wait;

  constructor(world, settings) {
    super(world, { identity: world.pick(IDENTITIES), shards: world.shards, ...settings });
    this.agrees = !settings;
    this.replica = new Replica(this.settings, {
      id: () => world.newId(),
      fraction: () => world.random(),
    });
    this.#step();
  }

  stop() {
    this.stopping = true;
    this.replica.stop();
    this.#wake();
  }

  #wake() {
    if (this.#wait) this.#step();
    else this.#dispatch();
  }

  #step() {
    const { world, replica } = this;
    const step = replica.step(this.monotonic(), this.wall());
    this.#wait = step.verb === 'wait' ? step : undefined;
    this.#dispatch();
    if (step.verb === 'end') {
      if (this.works.size > 0) throw new Error('a replica left before it had drained');
      this.gone = true;
      world.count('leave');
    } else if (step.verb === 'wait') {
      this.after((step.until - this.monotonic()) / this.rate + 0.01, () => this.#wait === step && this.#step());
    } else {
      world.send(this, step, (outcome, lease) => {
        if (outcome === 'ok') replica.answered(lease, this.monotonic());
        else replica.failed(this.monotonic(), outcome === 'outrun');
        if (replica.disagreement) world.count('disagreement');
        this.#step();
      });
    }
  }

  #dispatch() {
    for (const event of this.replica.takeEvents()) {
      if (event.type === 'renewed') this.#renew(event.until);
      else if (event.type === 'gained') for (const term of event.terms) this.#begin(term, event);
      else if (event.type === 'leaving') for (const part of event.parts) this.#drain(this.works.get(part));
      else {
        this.world.count('lapse');
        this.#validity.until = -Infinity;
        this.#validity = undefined;
        for (const work of this.works.values()) this.#drain(work);
      }
    }
  }

  #renew(until) {
    if (!this.#validity) this.world.count('join');
    this.#validity ??= {};
    this.#validity.until = until;
    for (const work of this.works.values()) if (isRunning(work)) this.world.checkAlone(work);
  }

  #begin(term, { holder, acquireTime }) {
    const part = partOf(term);
    if (this.works.has(part)) throw new Error(`part ${part} was offered again before its release`);
    const work = { part, term, holder, acquireTime, process: this, validity: this.#validity };
    this.works.set(part, work);
    this.world.begin(work);
  }

  #drain(work) {
    const { world } = this;
    if (work.draining) return;
    work.draining = true;
    if (isRunning(work) && !this.stopping) world.count('rebalance');
    world.write(work);
    const release = () => {
      work.released = true;
      this.works.delete(work.part);
      this.replica.release(work.part);
      this.#wake();
    };
    if (!world.drains) this.after(0, release);
    this.after(world.random() * world.pick([10, 10, 10, 300, LONGEST_DELAY]), () => {
      work.finished = true;
      if (world.drains) release();
    });
  }
}

/** A plain elector under the same name, made of the functions that `LeaseLock` uses. */
class PlainProcess extends Process {
  #observed = NOTHING_OBSERVED;
  #ours;
  #work;

  constructor(world) {
    super(world, { identity: world.newId() });
    this.#read();
  }

  stop() {
    this.stopping = true;
    if (this.#work) this.#work.finished = true;
  }

  #read() {
    this.world.send(this, { verb: 'get' }, (outcome, lease) => {
      if (outcome !== 'ok') return this.#rest();
      this.#observed = observe(this.#observed, lease?.spec, this.monotonic());
      const isOurs = this.#ours && sameTerm(lease?.spec, this.#ours);
      if (this.stopping) {
        this.gone = true;
        if (isOurs) this.#write(lease, released(lease.spec, this.wall()));
      } else if (isOurs && this.#work && isRunning(this.#work)) {
        this.#write(lease, { ...lease.spec, renewTime: microTime(this.wall()) });
      } else if (isOurs || this.monotonic() >= expiresAt(this.#observed, TIMINGS.leaseDurationMs)) {
        if (this.#work) this.#work.finished = true;
        this.#work = undefined;
        this.#ours = acquired(lease?.spec, this.settings, this.wall());
        this.#write(lease, this.#ours);
      } else this.#rest();
    });
  }

  #write(lease, spec) {
    const validity = { until: this.monotonic() + TIMINGS.renewDeadlineMs };
    this.world.send(
      this,
      lease ? { verb: 'update', lease: { ...lease, spec } } : { verb: 'create', spec },
      (outcome) => {
        if (outcome === 'ok' && !this.stopping) this.#lead(spec, validity);
        this.#rest();
      },
    );
  }

  #lead({ holderIdentity: holder, acquireTime }, validity) {
    if (this.#work) {
      if (isRunning(this.#work)) this.#work.validity = validity;
    } else if (this.monotonic() < validity.until) {
      this.#work = { part: 'all', holder, acquireTime, process: this, validity };
      this.world.count(this.world.works.some(({ term }) => term) ? 'plain leader after a group' : 'plain leader');
      this.world.begin(this.#work);
    }
  }

  #rest() {
    this.after(TIMINGS.retryPeriodMs / this.rate, () => this.#read());
  }
}

const FAULTS = {
  start: (world) => new ShardedProcess(world),
  'start with other shards': (world) => new ShardedProcess(world, { shards: world.shards + 1 }),
  'start with a shorter duration': (world) => new ShardedProcess(world, HASTY_TIMINGS),
  'start a plain elector': (world) => new PlainProcess(world),
  'change to a plain elector': (world) => {
    for (const process of world.processes) FAULTS[world.pick(['shutdown', 'shutdown', 'partition'])](world, process);
    new PlainProcess(world);
  },
  shutdown: (_, process) => {
    process.signalled = true;
    process.after(0, () => process.stop());
  },
  crash: (_, process) => Object.assign(process, { gone: true }),
  freeze: (world, process) => Object.assign(process, { frozenUntil: world.now + world.random() * 2000 }),
  partition: (world, process) => Object.assign(process, { cutUntil: world.now + world.random() * 2000 }),
  'wall clock jump': (world, process) => {
    process.wallOffset += Math.round((world.random() - 0.5) * 1e7);
  },
  'damaged table': ({ server }) => {
    if (!server.lease?.metadata.annotations[TABLE_ANNOTATION]) return;
    server.handle({
      verb: 'patch',
      operations: [{ op: 'add', path: '/metadata/annotations/kinform.dev~1shards', value: '{' }],
    });
  },
};
const COMMON_FAULTS = ['start', 'start', 'shutdown', 'crash', 'freeze', 'freeze', 'partition'];
const FAULT_MIX = [...Object.keys(FAULTS), ...COMMON_FAULTS, ...COMMON_FAULTS];

function injectFault(world) {
  const living = world.processes.filter(({ gone }) => !gone);
  const name = living.length > 0 ? world.pick(FAULT_MIX) : 'start';
  if (name.startsWith('start') && living.length >= 4) return;
  FAULTS[name](world, world.pick(living));
  world.count(name);
}

/** Every part runs, the shares are even, all who were stopped have gone, and the Lease shows nobody else. */
function isSettled({ processes, shards, server }) {
  const living = processes.filter(({ gone }) => !gone);
  if (living.some(({ signalled }) => signalled)) return false;
  const held = living.map(({ works }) => [...works.values()].filter((work) => isRunning(work) && !work.draining));
  const shares = held.map((works) => works.filter(({ part }) => part !== 'leader').length);
  return (
    new Set(held.flat().map(({ part }) => part)).size === shards + 1 &&
    Math.max(...shares) - Math.min(...shares) <= 1 &&
    Object.keys(server.lease.metadata.annotations).length === living.length + 1
  );
}

/** Throws if a rule is broken. */
function simulate(seed, counts = {}, options = {}) {
  const world = new World(seed, counts, options);
  FAULTS[world.pick(['start', 'start', 'start', 'start a plain elector'])](world);
  world.after(world.random() * 300, () => FAULTS.start(world));
  for (let i = 0; i < 6; i++) world.after(world.random() * FAULTS_END_AT, () => injectFault(world));
  world.runUntil(FAULTS_END_AT);
  for (const process of world.processes) {
    process.cutUntil = 0;
    if (!process.agrees) FAULTS.shutdown(world, process);
  }
  if (!world.processes.some(({ agrees, gone, signalled }) => agrees && !gone && !signalled)) FAULTS.start(world);
  for (let settledFor = 0; settledFor < 2; settledFor = isSettled(world) ? settledFor + 1 : 0) {
    if (world.now > MUST_SETTLE_BY) throw new Error('the assignment did not become whole and even');
    world.runUntil(world.now + TIMINGS.retryPeriodMs);
  }
}

function failures(firstSeed, histories, counts, options) {
  const found = [];
  for (let seed = firstSeed; seed < firstSeed + histories; seed++) {
    try {
      simulate(seed, counts, options);
    } catch (error) {
      found.push(`seed ${seed}: ${error.message}`);
    }
  }
  return found;
}

const OUTCOMES = [
  ...['join', 'leave', 'lapse', 'rebalance', 'disagreement', 'race lost', 'answer lost'],
  ...['late Lease write stored', 'late Lease write refused', 'fenced write stored', 'fenced write refused'],
  ...['plain leader', 'plain leader after a group'],
];

describe('no part is in two places, no late write is stored, and the shares become even', () => {
  const firstSeeds = Array.from({ length: HISTORIES / BATCH }, (_, i) => 1 + i * BATCH);
  test.for(firstSeeds)(`in ${BATCH} histories from seed %i`, (firstSeed) => {
    const counts = {};
    expect(failures(firstSeed, BATCH, counts).slice(0, 5)).toEqual([]);
    expect([...Object.keys(FAULTS), ...OUTCOMES].filter((what) => !(counts[what] >= 10))).toEqual([]);
  });
});

test('it finds the overlap when a part is released while its work runs on', () => {
  expect(failures(1, 100, {}, { drains: false })).toContainEqual(expect.stringContaining('running in two places'));
});

test('it finds the overlap when the rates of the clocks differ by more than the bound', () => {
  expect(failures(1, 300, {}, { rates: [0.6, 1.6] })).toContainEqual(expect.stringContaining('valid in two places'));
});

/**
 * A server with one core, on which trying a write takes `attemptMs`. When a write is stored, the others under way
 * start again, so each round costs one attempt for every write in it.
 */
class CongestedWorld extends World {
  shards = 256;
  #waiting = [];
  #isBusy = false;

  send(process, request, done) {
    const call = { request, done, isOpen: true };
    process.after(process.settings.renewDeadlineMs / 2, () => this.#close(call, 'timeout'));
    this.#waiting.push(call);
    if (!this.#isBusy) this.#round();
  }

  #round() {
    const calls = this.#waiting.filter(({ isOpen }) => isOpen);
    this.#waiting = calls.slice();
    this.#isBusy = calls.length > 0;
    if (!this.#isBusy) return;
    const attempts = calls.reduce((sum, { request }) => sum + (request.verb === 'get' ? 0.25 : 1), 0);
    this.after(attempts * this.attemptMs, () => {
      const winner = this.pick(calls.filter(({ request }) => request.verb !== 'get' && this.server.allows(request)));
      if (winner) this.#close(winner, this.server.handle(winner.request) && 'ok');
      for (const call of calls) {
        if (call.request.verb === 'get') this.#close(call, 'ok');
        else if (!this.server.allows(call.request)) this.#close(call, 'outrun');
      }
      this.#round();
    });
  }

  #close(call, outcome) {
    if (!call.isOpen) return;
    call.isOpen = false;
    call.done(outcome, this.server.lease);
  }
}

// These are the default timings and a write of 6 ms, ten times as fast.
test.for([1, 2, 3])('50 replicas that start together on a server with one core settle (%i)', (seed) => {
  const world = Object.assign(new CongestedWorld(seed, {}, { rates: [1] }), { attemptMs: 0.6 });
  for (let i = 0; i < 50; i++) new ShardedProcess(world, { leaseDurationMs: 1500, renewDeadlineMs: 1000 });
  while (!isSettled(world) && world.now < 40 * TIMINGS.retryPeriodMs) world.runUntil(world.now + TIMINGS.retryPeriodMs);
  expect(isSettled(world)).toBe(true);
});
