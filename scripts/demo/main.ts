import { exitCodeOf } from '../../src/cli/exit.ts';
import { interruptSignal } from '../../src/cli/interrupt.ts';
import { startSandbox } from '../../src/cli/sandbox/start.ts';
import { claimRace } from './claim-race.ts';
import { massDeletion } from './mass-deletion.ts';
import { outage } from './outage.ts';
import type { Scene } from './scene.ts';
import { Screen } from './screen.ts';

const SCENES: readonly Scene[] = [outage, claimRace, massDeletion];

async function main(signal: AbortSignal): Promise<void> {
  const screen = new Screen();
  const plane = await startSandbox({ controllerManager: true, kubelet: { startMs: 500, stopMs: 500 }, signal });
  try {
    const stage = { plane, kube: await plane.connect(), screen, signal };
    for (const [index, scene] of SCENES.entries()) {
      screen.say('');
      screen.say(`== ${index + 1}/${SCENES.length}: ${scene.title}`);
      await scene.play(stage);
    }
  } finally {
    await plane.stop();
  }
  screen.say('');
  screen.say('Done. For a cluster of your own to play with: npm run build && npx kinform sandbox');
}

const signal = interruptSignal();
await main(signal).catch((error: unknown) => {
  if (!signal.aborted) console.error(error);
  process.exitCode = exitCodeOf(signal.reason ?? error);
});
