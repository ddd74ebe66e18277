// Where a user's oidc tokens are kept: in a kubeconfig file that kubectl shares, or in a KubeConfig object.
import { randomUUID } from 'node:crypto';
import {
  access,
  constants,
  type FileHandle,
  open,
  readFile,
  realpath,
  rename,
  rm,
  stat,
  writeFile,
} from 'node:fs/promises';
import { abortable, sleep } from '../../core/abort.ts';
import { systemClock } from '../../core/clock.ts';
import { ConfigError } from '../../core/errors.ts';
import type { Logger } from '../../core/logger.ts';
import { legacyHookDecode } from '../../vendor/encoding.ts';
import type { Fields } from './fields.ts';
import { createNew, lockFile } from './file-lock.ts';
import { rereadTextFile, systemReason } from './files.ts';
import { parseFile } from './kubeconfig.ts';
import { setProviderConfig } from './kubeconfig-edit.ts';

export type Tokens = Readonly<Record<'id-token' | 'refresh-token', string | undefined>>;

export interface TokenStore {
  /** Equal for all stores of the same user. */
  readonly key: unknown;
  /** The user's entry, as the store now has it. */
  read(): Promise<Fields | undefined>;
  /** Replaces the tokens `expected`. If the store has others, which come from a newer sign-in, it keeps those. */
  write(expected: Tokens, tokens: Tokens, waitForLock: boolean): Promise<void>;
  /** Runs one renewal at a time. Some providers end the session when a refresh token is used twice. */
  exclusively(signal: AbortSignal, renew: () => Promise<void>): Promise<void>;
}

const POLL_MS = 25;
/** kubectl holds its lock for one write. */
const KUBECTL_LOCK_WAIT_MS = 3000;
/**
 * The file is mounted by itself, its folder is not writable, or its owner or mode cannot be set. A full disk is not
 * among these, since a write in place could then leave half a file.
 */
const CANNOT_REPLACE = ['EBUSY', 'EACCES', 'EROFS', 'EPERM', 'EINVAL', 'ENOTSUP', 'ENOSYS'];

export function configOf(user: Fields): Fields {
  return user.child('auth-provider').child('config', user.subject);
}

export function tokensOf(user: Fields): Tokens {
  const config = configOf(user);
  return { 'id-token': config.text('id-token'), 'refresh-token': config.text('refresh-token') };
}

export function sameTokens(a: Tokens, b: Tokens): boolean {
  return a['id-token'] === b['id-token'] && a['refresh-token'] === b['refresh-token'];
}

/** As @kubernetes/client-node does, this keeps new tokens in the object, which does not say what file it came from. */
export function objectStore(key: unknown, read: TokenStore['read'], logger: Logger): TokenStore {
  return {
    key,
    read,
    async write(_, tokens): Promise<void> {
      Object.assign((await read())?.child('auth-provider').raw('config') as object, tokens);
      logger.warn(
        {},
        "renewed oidc tokens stay in the KubeConfig object; to share them with kubectl, pass the file's path",
      );
    },
    exclusively: (signal, renew) => inTurn(key, signal, renew),
  };
}

export function fileStore(path: string, name: string): TokenStore {
  const key = JSON.stringify([path, name]);
  return {
    key,
    read: async () => userIn(await rereadTextFile(path, 'the kubeconfig'), path, name),
    async write(expected, tokens, waitForLock): Promise<void> {
      try {
        const target = await writableTarget(path);
        const lock = `${path}.lock`;
        const deadline = systemClock.monotonic() + (waitForLock ? KUBECTL_LOCK_WAIT_MS : 0);
        while (!(await createNew(lock))) {
          if (systemClock.monotonic() >= deadline) throw new ConfigError('its ".lock" file exists');
          await sleep(systemClock, POLL_MS);
        }
        await rewrite(target, name, expected, tokens).finally(() => rm(lock, { force: true }));
      } catch (error) {
        const why = error instanceof ConfigError ? error.message : systemReason(error);
        throw new ConfigError(`cannot write the kubeconfig ${JSON.stringify(path)}: ${why}`);
      }
    },
    exclusively: (signal, renew) => inTurn(key, signal, () => withRenewalLock(path, signal, renew)),
  };
}

async function userIn(text: string, path: string, name: string): Promise<Fields | undefined> {
  return (await parseFile(text, path)).users.get(name);
}

const turns = new Map<unknown, Promise<unknown>>();

/** Orders the clients of this process, also where no lock file can be made. */
async function inTurn(key: unknown, signal: AbortSignal, work: () => Promise<void>): Promise<void> {
  for (let turn = turns.get(key); turn; turn = turns.get(key)) await abortable(turn, signal);
  const done = work().finally(() => turns.delete(key));
  turns.set(
    key,
    done.catch(() => {}),
  );
  return done;
}

/**
 * Orders the processes that use kinform. kubectl's own lock would not do: kubectl does not wait for it, and would lose
 * tokens that it had just been given if we held it for the length of a request.
 */
async function withRenewalLock(path: string, signal: AbortSignal, work: () => Promise<void>): Promise<void> {
  // Where nothing can be written there is no lock, and saving the tokens says why.
  const unlock = await writableTarget(path)
    .then((target) => lockFile(`${target}.kinform-lock`, signal))
    .catch(() => signal.throwIfAborted());
  return work().finally(() => unlock?.());
}

/** The file behind any symbolic links. A rename could replace a read-only file, so that is checked here. */
async function writableTarget(path: string): Promise<string> {
  const target = await realpath(path);
  const found = await stat(target);
  if (!found.isFile() || (found.mode & 0o222) === 0) throw new ConfigError('it is read-only');
  await access(target, constants.W_OK);
  return target;
}

async function rewrite(path: string, name: string, expected: Tokens, tokens: Tokens): Promise<void> {
  const bytes = await readFile(path);
  const text = legacyHookDecode(bytes);
  const user = await userIn(text, path, name);
  if (!user?.raw('auth-provider')) throw new ConfigError('it no longer has the user');
  if (tokensOf(user)['refresh-token'] !== expected['refresh-token']) return;
  const edited = setProviderConfig(text, name, tokens);
  const saved = await userIn(edited, path, name);
  if (!saved || !sameTokens(tokensOf(saved), tokens) || !encodeLike(bytes, text).equals(bytes)) {
    throw new ConfigError('the tokens cannot be changed without changing the rest of it');
  }
  await replaceFile(path, encodeLike(bytes, edited));
}

/** `text` with the encoding and the byte order mark of `original`. */
function encodeLike(original: Buffer, text: string): Buffer {
  const marked = `\uFEFF${text}`;
  if (original[0] === 0xff) return Buffer.from(marked, 'utf16le');
  if (original[0] === 0xfe) return Buffer.from(marked, 'utf16le').swap16();
  return Buffer.from(original[0] === 0xef ? marked : text);
}

/** Replaces a file by one rename, with its mode and owner. Where a rename cannot do that, it writes as kubectl does. */
async function replaceFile(path: string, content: Buffer): Promise<void> {
  const { mode, uid, gid, nlink } = await stat(path);
  if (nlink > 1) return writeFile(path, content);
  const temporary = `${path}.${randomUUID()}.tmp`;
  let file: FileHandle | undefined;
  try {
    file = await open(temporary, 'wx', 0o600);
    await file.writeFile(content);
    await file.chown(uid, gid);
    await file.chmod(mode);
    await file.sync();
    await file.close();
    await rename(temporary, path);
  } catch (error) {
    if (!CANNOT_REPLACE.includes((error as NodeJS.ErrnoException).code ?? '')) throw error;
    await writeFile(path, content);
  } finally {
    await file?.close();
    if (file) await rm(temporary, { force: true });
  }
}
