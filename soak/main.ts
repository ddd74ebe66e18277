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
import { trendsOf } from './witnesses.ts';

const ROOT = join(import.meta.dirname, '..');
const LOGS = join(ROOT, 'temp/soak');

const { duration, seed } = new Command('npm run soak --')
  .description('Runs an operator, a pool and pod protection together under churn and faults.')
  .option('--duration <duration>', 'begin rounds for this long (default: 30m)', parseDuration)
  .option('--seed <text>', 'decides the faults and their times', String(randomInt(1e9)))
  .parse()
  .opts<{ duration?: number; seed: string }>();

/** Prints the totals, and returns what is wrong with them. A run that met no contention has shown nothing. */
function judge({ counts, churn, claims, usage, fewestPods }: Soak): string[] {
  const { admitted, denied, writes } = churn.counts;
  const trends = trendsOf(usage);
  const shown = (name: string, value: number): string =>
    name === 'bytes' ? `${(value / 1e6).toFixed(1)} MB` : `${value}`;
  console.log(
    [
      `${counts.rounds} rounds: ${counts.faults} faults, ${counts.deaths} replicas replaced, ${counts.restarts} API server restarts`,
      `${writes} changes; every cache equalled the server after each round`,
      `${claims.claims} claims, no two on one object at once`,
      `${admitted} deletions admitted and ${denied} denied; at least ${fewestPods} pods available, of a minimum of ${MINIMUM}`,
      ...trends.map(({ name, early, late }) => `${name}: ${shown(name, early)} early, ${shown(name, late)} late`),
    ].join('\n'),
  );
  return [
    ...trends.filter(({ flat }) => !flat).map(({ name }) => `the ${name} are not flat`),
    ...(claims.claims && admitted && denied ? [] : ['there were no claims, no admissions or no denials']),
  ];
}

rmSync(LOGS, { recursive: true, force: true });
mkdirSync(LOGS, { recursive: true });
console.log(`seed ${seed}`);
const signal = interruptSignal();
const plane = await startControlPlane({
  controllerManager: true,
  // A replacement pod takes a while, so a breach of the budget would last long enough to be seen.
  kubelet: { startMs: 1500 },
  crds: [join(ROOT, 'chart/crds/podprotectors.yaml'), join(ROOT, 'examples/operator/crd.yaml')],
  apiServerArgs: [`--request-timeout=${REQUEST_TIMEOUT_MS}ms`],
  signal,
});
const soak = new Soak(plane, await plane.connect(), seed, signal);
process.on('exit', () => soak.abandon());
try {
  await soak.start(LOGS);
  const began = performance.now();
  do {
    const events = await soak.round();
    console.log(`${Math.round((performance.now() - began) / 1000)} s: settled after ${events}`);
  } while (performance.now() - began < (duration ?? parseDuration('30m')));
  await soak.finish();
  const problems = judge(soak);
  if (problems.length > 0) throw new Error(problems.join('; '));
  console.log('The soak passed.');
} catch (error) {
  console.error(`The soak failed, with seed ${seed} and logs in ${LOGS}:`, error);
  process.exitCode = 1;
} finally {
  writeFileSync(join(LOGS, 'usage.json'), JSON.stringify(soak.usage));
  soak.abandon();
  await plane.stop();
}
