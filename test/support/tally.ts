import type { Reporter, TestModule } from 'vitest/node';

/** Ends a run with one plain line, for whatever reads a CI log. */
export class Tally implements Reporter {
  onTestRunEnd(modules: readonly TestModule[]) {
    const count = (state: 'passed' | 'failed' | 'skipped') =>
      modules.flatMap(({ children }) => [...children.allTests(state)]).length;
    console.log(`${count('passed')} passed, ${count('failed')} failed, ${count('skipped')} skipped`);
  }
}
