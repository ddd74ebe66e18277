/** Shows an informer until it is closed. */
export interface View {
  /** Prints a line of commentary without disturbing the view. */
  say(line: string): void;
  close(): void;
}

/** Whether `stream` can be redrawn in place. */
export function isInteractive(stream: NodeJS.WriteStream): boolean {
  return stream.isTTY === true && process.env.TERM !== 'dumb';
}
