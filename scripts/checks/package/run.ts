import { execFile } from 'node:child_process';
import { resolve } from 'node:path';
import { promisify } from 'node:util';

/** Resolves with what the command printed. A failure's message has both streams, since tsc reports on stdout. */
export async function run(cwd: string, command: string, ...args: string[]): Promise<string> {
  const { stdout } = await promisify(execFile)(command, args, { cwd, timeout: 300_000 }).catch((error) => {
    throw new Error(`${error.message}\n${error.stdout}`);
  });
  return stdout;
}

/** The path of a program that the checkout's devDependencies provide. */
export function tool(name: string): string {
  return resolve('node_modules/.bin', name);
}

/** The path of one of the users' programs that the checks copy into a project. */
export function program(name: string): string {
  return resolve(import.meta.dirname, 'programs', name);
}
