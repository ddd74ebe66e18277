import { spawn } from 'node:child_process';
import { onAbort } from '../../core/abort.ts';
import type { Clock } from '../../core/clock.ts';
import { ConfigError } from '../../core/errors.ts';
import { systemReason } from './files.ts';

export interface Plugin {
  /** Names the plugin in errors. Arguments and environment may hold secrets, and never appear there. */
  readonly subject: string;
  readonly command: string;
  readonly args: readonly string[];
  readonly env: NodeJS.ProcessEnv;
  readonly interactive: boolean;
  readonly installHint: string | undefined;
}

const MAX_OUTPUT_BYTES = 1024 * 1024;
/** Long enough for a login in a browser. Every request waits on the one run, so a hung plugin must end. */
const TIMEOUT_MS = 5 * 60_000;

/** Runs a plugin, without a shell, and gives its stdout. Its stderr is ours, as under kubectl: login prompts go there. */
export function runPlugin(plugin: Plugin, clock: Clock, signal: AbortSignal): Promise<Buffer> {
  const { subject, command, args, env, interactive, installHint } = plugin;
  const failure = (problem: string): ConfigError => new ConfigError(`${subject} ${problem}`);
  const cleanups: (() => void)[] = [];
  const output = new Promise<Buffer>((resolve, reject) => {
    // Node's errors list the arguments, so none is kept as a cause.
    const notStarted = (error: unknown): void => {
      const missing = (error as NodeJS.ErrnoException).code === 'ENOENT';
      const hint = installHint?.replace(/[\s\p{Cc}]+/gu, ' ').trim() ?? 'install it, or give its full path';
      reject(failure(missing ? `was not found; ${hint}` : `cannot be run: ${systemReason(error)}`));
    };
    try {
      const child = spawn(command, args, { env, stdio: [interactive ? 'inherit' : 'ignore', 'pipe', 'inherit'] });
      child.on('error', notStarted);
      const chunks: Buffer[] = [];
      let size = 0;
      child.stdout.on('data', (chunk: Buffer) => {
        size += chunk.length;
        if (size > MAX_OUTPUT_BYTES) reject(failure(`printed more than the limit of ${MAX_OUTPUT_BYTES >> 20} MiB`));
        else chunks.push(chunk);
      });
      child.on('close', (code, killedBy) => {
        if (code === 0) resolve(Buffer.concat(chunks));
        else reject(failure(killedBy ? `was ended by ${killedBy}` : `failed with exit code ${code}; see its stderr`));
      });
      cleanups.push(
        () => child.kill('SIGKILL'),
        // A process that the plugin started may still hold the pipe.
        () => child.stdout.destroy(),
        onAbort(signal, () => reject(signal.reason)),
        clock.after(TIMEOUT_MS, () => reject(failure(`did not finish in ${TIMEOUT_MS / 60_000} minutes`))),
      );
    } catch (error) {
      notStarted(error);
    }
  });
  return output.finally(() => {
    for (const cleanup of cleanups) cleanup();
  });
}
