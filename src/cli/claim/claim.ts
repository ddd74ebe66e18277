import { keyOf } from '../../api/key.ts';
import type { KubeObject } from '../../api/object.ts';
import { qualifiedName } from '../../api/resource.ts';
import type { Claim } from '../../claim/held-claim.ts';
import { checkKey, MAX_TTL_MS, MIN_TTL_MS } from '../../claim/options.ts';
import { Pool } from '../../claim/pool.ts';
import { entryOf, recordOf } from '../../claim/record.ts';
import { TimeoutError, UsageError } from '../../core/errors.ts';
import { meets, type WantedCondition } from '../condition.ts';
import { ExitCode, ExitError } from '../exit.ts';
import { type ConnectionFlags, namespacesOf, type ScopeFlags, type SelectorFlags } from '../flags.ts';
import { note, print } from '../output.ts';
import { inNamespace, inSession, typedName } from '../session.ts';
import type { Ownership } from './arguments.ts';
import { runHolding } from './run-holding.ts';

interface ClaimFlags extends ConnectionFlags, ScopeFlags, SelectorFlags {
  readonly label: Ownership;
  readonly key?: string;
  readonly ttl?: number;
  readonly wait?: number;
  readonly for?: WantedCondition;
  readonly timeout: number;
  readonly output?: 'name' | 'json';
}

export async function claim(type: string, command: readonly string[], flags: ClaimFlags): Promise<void> {
  checkUsage(command, flags);
  const { selector, fieldSelector, for: condition, wait: waitMs = 0, ttl: ttlMs } = flags;
  const { label } = flags.label;
  const timeoutMs = flags.timeout ? waitMs + flags.timeout : undefined;
  // The deadline comes after the end of any wait, so only a server that fails or is silent can reach it.
  const doing = `without an answer from the API server, so it is not known whether any ${type} are free`;
  await inSession(flags, { type, timeoutMs, doing }, async (session) => {
    const { kube, resource, signal } = session;
    const namespace = resource.namespaced ? namespacesOf(flags, kube) : undefined;
    const eligible = condition && ((object: KubeObject): boolean => meets(object, condition));
    const pool = new Pool(kube, resource, { namespace, selector, fieldSelector, label, eligible, ttlMs });
    pool.informer.onFreshness(({ error }) => session.trouble(error?.message));
    try {
      await pool.start({ signal, timeoutMs: Infinity });
      const taken = await take(pool, flags, signal);
      const only = namespace?.length === 1 ? namespace[0] : undefined;
      if (!taken) {
        const which = `${qualifiedName(resource)}${selector ? ` with ${selector}` : ''}`;
        const where = inNamespace(only);
        const meeting = condition ? ` and has ${condition.type}=${condition.status}` : '';
        throw new ExitError(
          `nothing is free${meeting} among ${pool.informer.size} ${which}${where}`,
          ExitCode.unavailable,
        );
      }
      const { object, takenFrom } = taken;
      const subject = typedName(resource, object.metadata.name);
      noteHistory(subject, taken, flags);
      if (command.length > 0) {
        const limits = { ttlMs: recordOf(object, label)?.ttlMs, timeoutMs: flags.timeout || Infinity };
        process.exitCode = await runHolding(taken, command, limits);
      } else if (flags.output === 'json') print(JSON.stringify({ ...object, takenFrom }));
      else if (flags.output === 'name') print(subject);
      else print(only ? object.metadata.name : keyOf(object));
    } finally {
      await pool.stop();
    }
  });
}

function checkUsage(command: readonly string[], { key, ttl, output }: ClaimFlags): void {
  if (key !== undefined) checkKey(key);
  if (ttl !== undefined && (ttl < MIN_TTL_MS || ttl > MAX_TTL_MS))
    throw new UsageError('--ttl must be from 1s to 8760h');
  // A variable that expands to nothing must not leave a claim that no command holds.
  const dangling = ttl !== undefined && command.length === 0 && process.argv.at(-1) === '--';
  if (dangling || command[0] === '') throw new UsageError('the command after -- is empty');
  if (command.length === 0) return;
  // Otherwise `claim pod web-0` would run web-0, and a command's flags would be read as ours.
  if (process.argv.at(-command.length - 1) !== '--') {
    throw new UsageError(`claim takes one resource; to run ${JSON.stringify(command[0])}, put it last, after --`);
  }
  if (output) throw new UsageError("-o cannot go with a command, since the output is the command's");
  if (process.platform === 'win32') throw new UsageError('a command needs process groups, which Windows lacks');
}

async function take(
  pool: Pool<KubeObject>,
  { label: { owner }, key, wait: waitMs = 0 }: ClaimFlags,
  signal: AbortSignal,
): Promise<Claim<KubeObject> | undefined> {
  try {
    if (waitMs > 0) return await pool.claim(owner, { key, signal, timeoutMs: waitMs });
  } catch (error) {
    if (signal.aborted || !(error instanceof TimeoutError)) throw error;
  }
  // However short the wait, "nothing is free" is the server's word.
  return pool.tryClaim(owner, { key, signal, timeoutMs: Infinity });
}

function noteHistory(subject: string, { object, takenFrom }: Claim<KubeObject>, flags: ClaimFlags): void {
  const { label, owner } = flags.label;
  const holder = entryOf(object, 'labels', label);
  if (holder !== owner) note(`${subject} was claimed for this key by "${holder}", who remains its owner`);
  if (flags.ttl !== undefined && recordOf(object, label)?.ttlMs !== flags.ttl) {
    note(`${subject} was claimed for this key with another time to live, which stands; --ttl has no effect`);
  }
  if (takenFrom === undefined) return;
  note(`${subject} was taken over from "${takenFrom}", whose claim had expired; it may hold what that owner left`);
}
