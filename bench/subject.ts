import type { ChildProcess } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { ended } from '../src/testing/workspace.ts';
import type { Lab } from './lab.ts';
import type { Reply } from './subjects/serve.ts';

type Commands = Record<string, (...args: never[]) => unknown>;

export interface Subject<C extends Commands> {
  call<Name extends keyof C>(name: Name, ...args: Parameters<C[Name]>): Promise<Awaited<ReturnType<C[Name]>>>;
  peakRss(): number;
  cpuMs(): number;
}

export interface StartedSubject<C extends Commands> extends Subject<C> {
  kill(signal: NodeJS.Signals): void;
  /** Resolves once the process has ended. */
  close(): Promise<void>;
}

/** In bytes, as Linux counts it for every kind of program alike. */
export function peakRssOf({ pid }: ChildProcess): number {
  return 1024 * Number(/VmHWM:\s+(\d+)/.exec(readFileSync(`/proc/${pid}/status`, 'utf8'))?.[1]);
}

/** The user and system time of all its threads. Linux counts it in hundredths of a second. */
export function cpuMsOf({ pid }: ChildProcess): number {
  const [, fields = ''] = readFileSync(`/proc/${pid}/stat`, 'utf8').split(') ');
  const [user, system] = fields.split(' ').slice(11, 13);
  return 10 * (Number(user) + Number(system));
}

/** Runs one of subjects/ in a new process for as long as `work` takes. */
export async function withSubject<C extends Commands, T>(
  lab: Lab,
  name: string,
  work: (subject: Subject<C>) => Promise<T>,
): Promise<T> {
  const subject = startSubject<C>(lab, name);
  try {
    return await work(subject);
  } finally {
    await subject.close();
  }
}

/** Runs one of subjects/ in a new process, until it is closed or the lab is. */
export function startSubject<C extends Commands>({ tools, workspace }: Lab, name: string): StartedSubject<C> {
  const flags = ['--expose-gc', ...(process.env.KINFORM_BENCH_NODE_FLAGS?.split(' ') ?? [])];
  const child = workspace.spawn(tools.node, [...flags, join(tools.subjects, `${name}.js`)], {
    env: {},
    stdio: ['ignore', 2, 2, 'ipc'],
  });
  const gone = ended(child);
  const waiting = new Map<number, (reply: Reply) => void>();
  child.on('message', (reply: Reply) => waiting.get(reply.id)?.(reply));
  const call = (command: unknown, ...args: unknown[]): Promise<never> =>
    new Promise((resolve, reject) => {
      const id = waiting.size;
      waiting.set(id, ({ result, error }) =>
        error ? reject(new Error(`${name}: ${error}`)) : resolve(result as never),
      );
      void gone.then(() => reject(new Error(`${name} ended during ${command}`)));
      child.send({ id, command, args });
    });
  return {
    call,
    peakRss: () => peakRssOf(child),
    cpuMs: () => cpuMsOf(child),
    kill: (signal) => void child.kill(signal),
    close() {
      if (child.connected) child.disconnect();
      return gone;
    },
  };
}
