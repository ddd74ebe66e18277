import type { InformerFactory, Resource } from 'kinform';
import { print } from '../../src/cli/output.ts';
import { eventLines } from '../../src/cli/watch/event-lines.ts';
import { rowFormat } from '../../src/cli/watch/formats.ts';
import { LiveTable } from '../../src/cli/watch/live-table.ts';
import { tableSection } from '../../src/cli/watch/sections.ts';
import { isInteractive, type View } from '../../src/cli/watch/view.ts';
import { systemClock } from '../../src/core/clock.ts';

/** Commentary, over the same view of a resource that `kinform watch` gives. */
export class Screen {
  #view: View | undefined;

  say(line: string): void {
    if (this.#view) this.#view.say(line);
    else print(line);
  }

  /** Shows `resource` while `work` runs: as a live table on a terminal, else as a line an event. */
  async showing(factory: InformerFactory, resource: Resource, work: () => Promise<void>): Promise<void> {
    const sections = [tableSection(factory, { resource }, {})];
    this.#view = isInteractive(process.stdout)
      ? new LiveTable(sections, { clock: systemClock, terminal: process.stdout })
      : eventLines(sections, rowFormat(systemClock), print);
    try {
      await work();
    } finally {
      this.#view.close();
      this.#view = undefined;
    }
  }
}
