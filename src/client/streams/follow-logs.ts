import { Readable } from 'node:stream';
import { Pod } from '../../api/builtins.ts';
import type { ObjectRef } from '../../api/key.ts';
import { onAbort, Scope, sleep } from '../../core/abort.ts';
import { backoffMs, jitter } from '../../core/backoff.ts';
import { systemClock } from '../../core/clock.ts';
import { TimeoutError, toError } from '../../core/errors.ts';
import { checkCount } from '../../core/numbers.ts';
import { checkKnown } from '../../core/options.ts';
import type { Kube } from '../client.ts';
import { ApiError, apiError, ConnectionError, ForbiddenError, isMissingObject } from '../errors.ts';
import { objectTarget, type Query, type Target } from '../paths.ts';
import { LineSplitter, LogCursor, type LogLine, parseLine } from './log-cursor.ts';
import type { FollowLogsOptions } from './options.ts';
import { containerStatus, type RunState, runState } from './run-state.ts';

const BACKOFF = { baseMs: 100, maxMs: 5000 };
/** A kubelet ends the log of a stopped container as soon as it has sent it. No proxy's timeout is this short. */
const AT_ONCE_MS = 1000;
const ENDS_AT_ONCE = 2;
/** A node that is out of inotify watches fails every follow. After so many, the pod's status alone ends the log. */
const FAILED_FOLLOWS = 4;
/** An API server that has just started refuses everyone until it has read the Roles. This many in a row are final. */
const REFUSALS = 6;

/** How one response went. */
interface Pass {
  /** It held the last line delivered, or none had been. */
  readonly found: boolean;
  /** It was given up, since it had newer lines without that one. */
  readonly gap: boolean;
  readonly delivered: number;
  /** What followed its last newline: a line that is cut or unfinished, or the text of a kubelet's error. */
  readonly rest: string;
}

type Lines<Result> = AsyncGenerator<LogLine[], Result>;

export async function followLogs(kube: Kube, ref: ObjectRef, options: FollowLogsOptions): Promise<Readable> {
  checkKnown('followLogs', options, ['container', 'tailLines', 'sinceSeconds', 'timestamps', 'signal']);
  checkCount('tailLines', options.tailLines ?? 0, 0);
  checkCount('sinceSeconds', options.sinceSeconds ?? 1);
  const scope = new Scope(options.signal, kube.closed);
  const stop = (): void => {
    scope.abort();
    scope.dispose();
  };
  let batches: Lines<void>;
  try {
    batches = await new LogFollower(kube, ref, options, scope.signal).start();
  } catch (error) {
    stop();
    throw error;
  }
  const pull = async (): Promise<void> => {
    const { done, value } = await batches.next();
    if (done) stream.push(null);
    else for (const line of value) stream.push(options.timestamps ? line.stamped : line.text);
  };
  // It reads only when its buffer is empty, so an error never discards a line.
  const stream: Readable = new Readable({
    objectMode: true,
    highWaterMark: 0,
    read: () => void pull().catch((error) => stream.destroy(error)),
  });
  onAbort(scope.signal, () => {
    // Closing the client must not end the process through a stream that nobody listens to.
    stream.on('error', () => {}).destroy(toError(scope.signal.reason));
  });
  return stream.once('close', stop);
}

/** Follows one run of one container through any number of requests. */
class LogFollower {
  readonly #kube: Kube;
  readonly #ref: ObjectRef;
  readonly #target: Target;
  readonly #options: FollowLogsOptions;
  readonly #signal: AbortSignal;
  readonly #cursor = new LogCursor();
  readonly #startedAt = systemClock.monotonic();
  #mayGetPod = true;
  #uid: string | undefined;
  /** The container's restart count: when the log was last known to be this run's, and when the pod was last read. */
  #run = 0;
  #latestRun = 0;
  /** The last followed response, if it ended in order, and no failure and no line has come since. */
  #ending: Pass | undefined;
  /** How many followed responses in a row ended at once with nothing new, and how many with a kubelet's error. */
  #endsAtOnce = 0;
  #failedFollows = 0;
  /** How long the last response with no new line took, which is the time needed to send the old ones. */
  #replayMs = 0;
  #idleRounds = 0;
  #refusals = 0;

  constructor(kube: Kube, ref: ObjectRef, options: FollowLogsOptions, signal: AbortSignal) {
    this.#kube = kube;
    this.#ref = ref;
    this.#target = objectTarget('get', Pod, ref, 'log');
    this.#options = options;
    this.#signal = signal;
  }

  /** Resolves once the server has accepted the first request. */
  async start(): Promise<Lines<void>> {
    const { tailLines, sinceSeconds } = this.#options;
    await this.#observe();
    this.#run = this.#latestRun;
    // If the first response breaks before it has a line, this one marks where the tail began.
    const mark = tailLines === undefined ? undefined : await this.#firstLine(Math.max(tailLines, 1));
    // Every line of a log that was empty is new.
    const first = await this.#open({ follow: true, sinceSeconds, tailLines: mark && tailLines });
    return this.#lines(first, mark);
  }

  async *#lines(first: Response, mark: LogLine | undefined): Lines<void> {
    try {
      yield* this.#follow(first);
    } catch (error) {
      this.#noteBreak(error);
    }
    if (mark && !this.#cursor.hasLine) {
      const isWanted = this.#options.tailLines !== 0;
      if (mark.text.endsWith('\n')) {
        this.#cursor.advance(mark);
        if (isWanted) yield [mark];
      } else this.#cursor.startAt(isWanted ? mark.time : mark.time + 1n);
    }
    for (;;) {
      let state: RunState = 'unknown';
      try {
        state = await this.#observe();
        if (yield* this.#catchUp(state)) return;
        yield* this.#follow(await this.#open({ ...this.#resumption(), follow: true }));
      } catch (error) {
        // A kubelet that has just started does not know its pods yet, and says so with the same codes.
        if (isLogMissing(error) && state !== 'running') return yield* this.#endWithoutLog(error);
        this.#noteBreak(error);
      }
      await sleep(systemClock, jitter(backoffMs(this.#idleRounds++, BACKOFF)), this.#signal);
    }
  }

  async *#follow(response: Response): Lines<void> {
    const openedAt = systemClock.monotonic();
    const pass = yield* this.#read(response);
    const isBrief = systemClock.monotonic() - openedAt < AT_ONCE_MS + 2 * this.#replayMs;
    const error = kubeletError(pass);
    if (error)
      this.#kube.logger.warn({ ...this.#target.action, error }, 'the kubelet cannot follow a log; trying again');
    this.#failedFollows = error ? this.#failedFollows + 1 : 0;
    const isOrderly = !pass.gap && !error;
    if (!isBrief) this.#idleRounds = 0;
    this.#endsAtOnce = isBrief && isOrderly && pass.delivered === 0 ? this.#endsAtOnce + 1 : 0;
    if (isOrderly) this.#ending = pass;
  }

  /** Reads what the log holds by now, and returns whether the run is over and its log is delivered. */
  async *#catchUp(state: RunState): Lines<boolean> {
    if (state === 'gone') throw this.#missing('the pod was deleted or replaced before the end of its log was read');
    const { hasLine } = this.#cursor;
    if (!hasLine && state === 'restarted') {
      if (this.#latestRun > this.#run + 1 || !(yield* this.#finishPrevious())) throw this.#missingRun();
      return true;
    }
    // The status lags behind the kubelet, so it counts only once a followed response has ended too.
    const hasEnded = this.#ending !== undefined || this.#failedFollows >= FAILED_FOLLOWS;
    const isOver = state === 'unknown' ? this.#endsAtOnce >= ENDS_AT_ONCE : state === 'stopped' && hasEnded;
    const askedAt = systemClock.monotonic();
    const pass = yield* this.#readToEnd({}, isOver);
    this.#replayMs = pass.delivered === 0 ? systemClock.monotonic() - askedAt : 0;
    if (pass.found) this.#run = this.#latestRun;
    else {
      if (yield* this.#finishPrevious()) return true;
      const latest = await this.#observe();
      if (latest === 'gone' || latest === 'restarted') throw this.#missingRun();
      if (pass.gap) {
        this.#kube.logger.warn(
          { ...this.#target.action },
          'the log was rotated or replaced during a break; lines may be missing',
        );
        this.#cursor.acceptGap();
        return false;
      }
    }
    const failure = kubeletError(pass);
    if (failure && state !== 'running' && !pass.delivered && (!pass.found || !hasLine)) throw this.#missing(failure);
    if (!isOver || failure || (state === 'unknown' && pass.delivered > 0)) return false;
    yield* this.#lastLine(pass);
    return true;
  }

  /** If the container has restarted, the rest of this run is in the previous log. Returns whether it was. */
  async *#finishPrevious(): Lines<boolean> {
    try {
      const pass = yield* this.#readToEnd({ previous: true }, true);
      yield* this.#lastLine(pass);
      return pass.found;
    } catch (error) {
      if (isLogMissing(error)) return false;
      throw error;
    }
  }

  /** A response that is cut can end in order too. So with `confirm`, the end is where two in a row stop. */
  async *#readToEnd(query: Query, confirm: boolean): Lines<Pass> {
    let pass = yield* this.#read(await this.#open({ ...this.#resumption(), ...query }));
    while (confirm && !pass.gap) {
      const again = yield* this.#read(await this.#open({ ...this.#resumption(), ...query }));
      const isSame = again.delivered === 0 && again.rest === pass.rest && again.found === pass.found;
      pass = { ...again, delivered: pass.delivered + again.delivered };
      if (isSame) break;
    }
    return pass;
  }

  /** A deleted pod's log ends in order just before it goes. After a break, lines may have gone with it. */
  async *#endWithoutLog(error: unknown): Lines<void> {
    if (!this.#ending) throw error;
    yield* this.#lastLine(this.#ending);
  }

  /** A container's last line may lack its newline. */
  *#lastLine({ rest, found }: Pass): Generator<LogLine[]> {
    const line = parseLine(rest);
    if (line?.text && found && !this.#cursor.isBeforeStart(line)) yield [line];
  }

  async *#read({ body, splitter, close }: Response): Lines<Pass> {
    const replay = this.#cursor.replay();
    let delivered = 0;
    try {
      for await (const chunk of body) {
        const lines: LogLine[] = [];
        try {
          for (const line of splitter.push(chunk)) {
            const verdict = replay.judge(line);
            if (verdict === 'gap') return { found: false, gap: true, delivered, rest: '' };
            if (verdict === 'new') lines.push(line);
          }
        } finally {
          // The cursor has passed these lines, so they are delivered even if the next one is refused.
          if (lines.length > 0) {
            delivered += lines.length;
            this.#idleRounds = 0;
            this.#ending = undefined;
            yield lines;
          }
        }
      }
      this.#signal.throwIfAborted();
      return { found: replay.found, gap: false, delivered, rest: splitter.rest };
    } finally {
      close();
    }
  }

  /** The first line of the tail, which may be unfinished. */
  async #firstLine(tailLines: number): Promise<LogLine | undefined> {
    const { body, splitter, close } = await this.#open({ tailLines, sinceSeconds: this.#options.sinceSeconds });
    try {
      for await (const chunk of body) for (const line of splitter.push(chunk)) return line;
      return parseLine(splitter.rest);
    } finally {
      close();
    }
  }

  #resumption(): Query {
    const { sinceTime } = this.#cursor;
    const { sinceSeconds } = this.#options;
    if (sinceTime || !sinceSeconds) return { sinceTime };
    return { sinceSeconds: sinceSeconds + Math.ceil((systemClock.monotonic() - this.#startedAt) / 1000) };
  }

  async #open(more: Query): Promise<Response> {
    const scope = new Scope(this.#signal);
    const close = (): void => {
      scope.abort();
      scope.dispose();
    };
    const query = { container: this.#options.container, timestamps: true, ...more };
    try {
      const call = { ...this.#target, method: 'GET', accept: '*/*', query };
      const { body } = await this.#kube.connection.open(call, scope.signal);
      this.#refusals = 0;
      return { body, splitter: new LineSplitter(Boolean(more.sinceTime ?? more.sinceSeconds)), close };
    } catch (error) {
      close();
      throw error;
    }
  }

  async #observe(): Promise<RunState> {
    if (!this.#mayGetPod) return 'unknown';
    try {
      const pod = await this.#kube.get(Pod, this.#ref, { signal: this.#signal });
      const { container } = this.#options;
      this.#uid ??= pod.metadata.uid;
      if (pod.metadata.uid !== this.#uid) return 'gone';
      this.#latestRun = containerStatus(pod, container)?.restartCount ?? 0;
      return runState(pod, container, this.#run);
    } catch (error) {
      if (isMissingObject(error) && this.#uid) return 'gone';
      if (!(error instanceof ForbiddenError)) throw error;
      // Where it has worked, the refusal may be a passing one.
      this.#mayGetPod = this.#uid !== undefined;
      return 'unknown';
    }
  }

  /** Throws an error that asking again would not mend. */
  #noteBreak(error: unknown): void {
    this.#signal.throwIfAborted();
    const isOverload = error instanceof ApiError && (error.code >= 500 || error.code === 429);
    const isLost = error instanceof ConnectionError || error instanceof TimeoutError;
    const mayPass = error instanceof ForbiddenError && ++this.#refusals < REFUSALS;
    if (!isOverload && !isLost && !mayPass && !isLogMissing(error)) throw error;
    if (!isLogMissing(error)) this.#ending = undefined;
    this.#endsAtOnce = 0;
    this.#kube.logger.warn({ err: error }, 'a followed log broke off; trying to resume it');
  }

  #missingRun(): ApiError {
    return this.#missing('the container was replaced, and the rest of its log is gone');
  }

  #missing(message: string): ApiError {
    const { action } = this.#target;
    return apiError(action, { code: 404, reason: 'NotFound', message, details: { name: action.name } });
  }
}

interface Response {
  readonly body: AsyncIterable<Buffer>;
  readonly splitter: LineSplitter;
  readonly close: () => void;
}

function isLogMissing(error: unknown): boolean {
  return isMissingObject(error) || (error instanceof ApiError && error.code === 400);
}

/** A kubelet that fails after its headers writes the error into the body, where it has no timestamp. */
function kubeletError({ rest }: Pass): string | undefined {
  return /^\D/.test(rest) ? rest.slice(0, 300) : undefined;
}
