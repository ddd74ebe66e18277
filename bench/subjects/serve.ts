export interface Reply {
  readonly id: number;
  readonly result?: unknown;
  readonly error?: string | undefined;
}

/** Runs the commands that the benchmark sends, until it disconnects. */
export function serve(commands: Record<string, (...args: never[]) => unknown>): void {
  process.on('disconnect', () => process.exit());
  process.on('message', async ({ id, command, args }: { id: number; command: string; args: never[] }) => {
    try {
      process.send?.({ id, result: await commands[command]?.(...args) });
    } catch (error) {
      process.send?.({ id, error: (error as Error).stack });
    }
  });
}
