import { readFileSync, writeFileSync } from 'node:fs';
import { availableParallelism, cpus, totalmem } from 'node:os';
import { join } from 'node:path';
import { Argument, Command, InvalidArgumentError } from 'commander';
import { chartOf } from './chart.ts';
import { type Figure, holds, tableOf } from './figures.ts';
import { inLab } from './lab.ts';
import { aggregator } from './rows/aggregator.ts';
import { custom } from './rows/custom.ts';
import { fence } from './rows/fence.ts';
import { handover } from './rows/handover.ts';
import { million } from './rows/million.ts';
import { owners, reconcile } from './rows/reconcile.ts';
import { churn, scale, updates } from './rows/replayed.ts';
import { balance, replicas } from './rows/sharding.ts';
import { list, sync, unique } from './rows/sync.ts';
import { policies, tracked, triggers } from './rows/tracking.ts';
import { webhook } from './rows/webhook.ts';
import { CLIENT_NODE_VERSION, prepareTools, ROOT, type Tools } from './tools.ts';

const ROWS = {
  sync,
  list,
  unique,
  custom,
  updates,
  scale,
  million,
  churn,
  reconcile,
  owners,
  triggers,
  policies,
  tracked,
  replicas,
  balance,
  handover,
  fence,
  aggregator,
  webhook,
};
const FIGURES = /(?<=<!-- figures -->\n)[\s\S]*(?=<!-- \/figures -->)/;

type Row = keyof typeof ROWS;

/** The rows whose real server streams lists. */
const STREAMING: readonly Row[] = ['sync', 'custom'];

const program: Command = new Command('npm run bench --')
  .description('Measures kinform beside client-go and client-node. Exits with 1 if a target is missed.')
  .addArgument(new Argument('[rows...]', 'what to measure (default: all)').choices(Object.keys(ROWS)))
  .option('--runs <count>', 'runs for each median; the slow rows take 3 at most', parseRuns, 5)
  .option('--node <path>', 'the Node 22 or later to run both libraries on (default: this one, or one from conda-forge)')
  .option('--write', 'put the figures in docs/performance.md, and draw its chart')
  .action(main);

await program.parseAsync();

async function main(
  chosen: Row[],
  { runs, node, write }: { runs: number; node?: string; write?: true },
): Promise<void> {
  if (process.platform !== 'linux') program.error('the benchmark reads peak memory from /proc, so it needs Linux');
  if (write && chosen.length > 0) program.error('--write needs every row, so that the figures come from one run');
  const tools = await prepareTools(node).catch((error: Error) => program.error(error.message));
  const figures: Figure[] = [];
  for (const row of chosen.length > 0 ? chosen : (Object.keys(ROWS) as Row[])) {
    const began = performance.now();
    process.stderr.write(`${row}: `);
    figures.push(...(await inLab({ tools, runs, streams: STREAMING.includes(row) }, ROWS[row])));
    process.stderr.write(`${Math.round((performance.now() - began) / 1000)} s\n`);
  }
  const report = `\n${tableOf(figures)}\n\n${conditionsOf(tools)}\n`;
  console.log(report);
  if (write) {
    const page = join(ROOT, 'docs/performance.md');
    writeFileSync(page, readFileSync(page, 'utf8').replace(FIGURES, `${report}\n`));
    writeFileSync(join(ROOT, 'docs/performance.svg'), chartOf(figures));
  }
  if (!figures.every(holds)) process.exitCode = 1;
}

function parseRuns(text: string): number {
  if (!/^[1-9]\d?$/.test(text)) throw new InvalidArgumentError('Give a whole number from 1 to 99.');
  return Number(text);
}

function conditionsOf({ nodeVersion, kubernetesVersion }: Tools): string {
  const machine = `${availableParallelism()} cores (${cpus()[0]?.model.trim()}) with ${Math.round(totalmem() / 2 ** 30)} GiB`;
  return `Measured on ${machine}: Node ${nodeVersion}, Kubernetes ${kubernetesVersion}, client-node ${CLIENT_NODE_VERSION}.`;
}
