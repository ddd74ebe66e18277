import { entryOf } from '../../claim/record.ts';
import { releaseClaim } from '../../claim/release.ts';
import { ExitCode, ExitError } from '../exit.ts';
import type { ConnectionFlags, ScopeFlags } from '../flags.ts';
import { print } from '../output.ts';
import { inNamespace, inSession, refOf, typedName } from '../session.ts';
import { type Ownership, parseObject } from './arguments.ts';

interface ReleaseFlags extends ConnectionFlags, ScopeFlags {
  readonly label: Ownership;
  readonly timeout: number;
}

export async function release(first: string, second: string | undefined, flags: ReleaseFlags): Promise<void> {
  const { type, name } = parseObject(first, second);
  const options = { type, timeoutMs: flags.timeout || undefined, doing: `releasing ${type}/${name}` };
  await inSession(flags, options, async (session) => {
    const { kube, resource, signal } = session;
    const ref = refOf(session, name, flags);
    const { label, owner } = flags.label;
    const subject = typedName(resource, name);
    if (await releaseClaim(kube, resource, ref, { label, owner, signal, timeoutMs: Infinity })) {
      print(`${subject} released`);
      return;
    }
    // This read also reports an object that does not exist.
    const holder = entryOf(await kube.get(resource, ref, { signal }), 'labels', label);
    const state = holder === undefined ? `has no label "${label}"` : `is held by "${holder}"`;
    throw new ExitError(`"${owner}" holds no claim: ${subject}${inNamespace(ref.namespace)} ${state}`, ExitCode.failed);
  });
}
