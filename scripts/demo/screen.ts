import type { Informer, KubeObject } from 'kinform';
import { print } from '../../src/cli/output.ts';
import { columnsOf } from '../../src/cli/watch/columns.ts';
import { eventLines, rowFormat } from '../../src/cli/watch/event-lines.ts';
import { LiveTable } from '../../src/cli/watch/live-table.ts';
import { isInteractive, type View } from '../../src/cli/watch/view.ts';
import { systemClock } from '../../src/core/clock.ts';

/** Commentary, over the same view of an informer that `kinform watch` gives. */
export class Screen {
  #view: View | undefined;

  say(line: string): void {
    if (this.#view) this.#view.say(line);
    else print(line);
  }

  /** Shows `informer` while `work` runs: as a live table on a terminal, else as a line an event. */
  async showing(informer: Informer<KubeObject>, work: () => Promise<void>): Promise<void> {
    const columns = columnsOf(informer.resource, { wide: true });
    this.#view = isInteractive(process.stdout)
      ? new LiveTable(informer, columns, systemClock, process.stdout)
      : eventLines(informer, rowFormat(informer, columns, systemClock), print);
    try {
      await work();
    } finally {
      this.#view.close();
      this.#view = undefined;
    }
  }
}
