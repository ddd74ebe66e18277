import { execFileSync } from 'node:child_process';

/** The live processes that `parent` started, with their command lines. */
export function childrenOf(parent: number | undefined) {
  return processes().filter(({ ppid }) => ppid === parent);
}

/** Those of `earlier` that still run. */
export function survivors(earlier: { pid: number }[]) {
  return processes().filter(({ pid }) => earlier.some((other) => other.pid === pid));
}

function processes() {
  const lines = execFileSync('ps', ['-A', '-ww', '-o', 'pid=,ppid=,stat=,args='], { encoding: 'utf8' }).split('\n');
  return lines.flatMap((line) => {
    const [, pid, ppid, state = 'Z', args = ''] = /^\s*(\d+)\s+(\d+)\s+(\S+)\s+(.*)/.exec(line) ?? [];
    // A zombie has ended; in a container nobody may ever collect it.
    return state.startsWith('Z') ? [] : { pid: Number(pid), ppid: Number(ppid), args };
  });
}
