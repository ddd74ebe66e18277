import { randomInt } from 'node:crypto';
import { mkdirSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { Command } from 'commander';
import { startControlPlane } from 'kinform/testing';
import { parseDuration } from '../src/cli/flags.ts';
import { interruptSignal } from '../src/cli/interrupt.ts';
import { MINIMUM } from './churn.ts';
import { REQUEST_TIMEOUT_MS } from './protocol.ts';
import { Soak } from './soak.ts';
import { SHARDED_SLACK, trendsOf } from './witnesses.ts';

const ROOT = join(import.meta.dirname, '..');
const LOGS = join(ROOT, 'temp/soak');

/** A short run goes on for up to this many rounds, until a late write has reached the server. */
const ROUNDS_FOR_A_LATE_WRITE = 6;
const EXIT_PATIENCE_MS = 60_000;

const { duration, seed, fence } = new Command('npm run soak --')
  .description('Runs an operator, a pool, pod protection and sharded replicas together under churn and faults.')
  .option('--duration <duration>', 'begin rounds for this long (default: 30m)', parseDuration)
  .option('--seed <text>', 'decides the faults and their times', String(randomInt(1e9)))
  .option('--no-fence', 'run the sharded replicas without the fence, so that the soak fails on a late write')
  .parse()
  .opts<{ duration?: number; seed: string; fence: boolean }>();

/** Prints the totals, and returns what is wrong with them. A run that met no contention has shown nothing. */
function judge({ counts, churn, claims, usage, fewestPods, sharded }: Soak): string[] {
  const { admitted, denied, writes } = churn.counts;
  const trends = [
    ...trendsOf(usage).map((trend) => ({ ...trend, replica: 'replica-1' })),
    ...trendsOf(sharded.usage, SHARDED_SLACK).map((trend) => ({ ...trend, replica: 'sharded-1' })),
  ];
  const shown = (name: string, value: number): string =>
    name === 'bytes' ? `${(value / 1e6).toFixed(1)} MB` : `${value}`;
  console.log(
    [
      `${counts.rounds} rounds: ${counts.faults} faults, ${counts.deaths} replicas replaced, ${counts.restarts} API server restarts`,
      `${writes} changes; every cache equalled the server after each round`,
      `${claims.holders} claims, no two on one object at once`,
      `${admitted} deletions admitted and ${denied} denied; at least ${fewestPods} pods available, of a minimum of ${MINIMUM}`,
      `sharded: ${sharded.counts.faults} faults, ${sharded.counts.started} replicas started and ${sharded.counts.ended} ended`,
      `${sharded.runs.holders} runs, no two of one key at once`,
      `${sharded.counts.writes} writes stored in the order of their terms, over ${sharded.counts.termChanges} changes of a key's term`,
      `${sharded.lateWrites.refused} late writes reached the server and were refused; none was stored`,
      ...trends.map(
        ({ replica, name, early, late }) =>
          `${name} of ${replica}: ${shown(name, early)} early, ${shown(name, late)} late`,
      ),
    ].join('\n'),
  );
  return [
    ...trends.filter(({ flat }) => !flat).map(({ replica, name }) => `the ${name} of ${replica} are not flat`),
    ...(claims.holders && admitted && denied ? [] : ['there were no claims, no admissions or no denials']),
    ...(sharded.runs.holders && sharded.counts.termChanges ? [] : ['no sharded key ran, or none was handed over']),
    ...(sharded.lateWrites.refused ? [] : ['no late write reached the server']),
  ];
}

function giveUp(): never {
  console.error('The soak has ended, but these keep its process alive:', process.getActiveResourcesInfo());
  process.exit(1);
}

rmSync(LOGS, { recursive: true, force: true });
mkdirSync(LOGS, { recursive: true });
console.log(`seed ${seed}`);
const signal = interruptSignal();
const plane = await startControlPlane({
  controllerManager: true,
  // A replacement pod takes a while, so a breach of the budget would last long enough to be seen.
  kubelet: { startMs: 1500 },
  crds: ['chart/crds/podprotectors.yaml', 'examples/operator/crd.yaml', 'soak/sharded/crd.yaml'].map((path) =>
    join(ROOT, path),
  ),
  apiServerArgs: [`--request-timeout=${REQUEST_TIMEOUT_MS}ms`],
  signal,
});
const soak = new Soak(plane, await plane.connect(), { seed, fence }, signal);
process.on('exit', () => soak.abandon());
try {
  await soak.start(LOGS);
  const began = performance.now();
  const lacksLateWrite = (): boolean =>
    !soak.sharded.lateWrites.refused && soak.counts.rounds < ROUNDS_FOR_A_LATE_WRITE;
  do {
    const events = await soak.round();
    console.log(`${Math.round((performance.now() - began) / 1000)} s: settled after ${events}`);
  } while (performance.now() - began < (duration ?? parseDuration('30m')) || lacksLateWrite());
  await soak.finish();
  const problems = judge(soak);
  if (problems.length > 0) throw new Error(problems.join('; '));
  console.log('The soak passed.');
} catch (error) {
  console.error(`The soak failed, with seed ${seed} and logs in ${LOGS}:`, error);
  process.exitCode = 1;
} finally {
  writeFileSync(join(LOGS, 'usage.json'), JSON.stringify({ 'replica-1': soak.usage, 'sharded-1': soak.sharded.usage }));
  soak.abandon();
  setTimeout(giveUp, EXIT_PATIENCE_MS).unref();
  await plane.stop();
}
