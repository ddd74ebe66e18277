// Splits a timestamped log into lines, and finds the place to resume at. It does no I/O.
import { DecodeError, LimitError } from '../../core/errors.ts';

const MAX_LINE_BYTES = 16 * 1024 * 1024;
const NEWLINE = 10;
const TIMESTAMP = /^(\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d)(?:\.(\d{1,9}))?(Z|[+-]\d\d:\d\d) /;
/** A runtime stamps stdout and stderr apart, so a later line can have a slightly earlier time. */
const OVERLAP_MS = 1000;
const REMEMBERED_TIMES = 64;

export interface LogLine {
  /** Nanoseconds since the epoch. */
  readonly time: bigint;
  /** With its timestamp. */
  readonly stamped: string;
  readonly text: string;
}

export function parseLine(stamped: string): LogLine | undefined {
  const [prefix = '', seconds, fraction = '', zone] = TIMESTAMP.exec(stamped) ?? [];
  const ms = Date.parse(`${seconds}${zone}`);
  if (!prefix || Number.isNaN(ms)) return undefined;
  const time = BigInt(ms) * 1_000_000n + BigInt(fraction.padEnd(9, '0'));
  return { time, stamped, text: stamped.slice(prefix.length) };
}

/** Gives only whole lines, so that a break inside one leaves no trace. */
export class LineSplitter {
  #parts: Buffer[] = [];
  #size = 0;
  #mayLackTimestamp: boolean;

  /** A kubelet filters each part of a line by its own time, so a filtered response can begin with a line's last part. */
  constructor(isFiltered = false) {
    this.#mayLackTimestamp = isFiltered;
  }

  /** What has come since the last newline. */
  get rest(): string {
    return Buffer.concat(this.#parts).toString();
  }

  *push(chunk: Buffer): Generator<LogLine> {
    for (let start = 0; start < chunk.length; ) {
      const end = chunk.indexOf(NEWLINE, start) + 1 || chunk.length;
      this.#parts.push(chunk.subarray(start, end));
      this.#size += end - start;
      if (this.#size > MAX_LINE_BYTES) throw new LimitError(`a log line is over the limit of ${MAX_LINE_BYTES} bytes`);
      if (chunk[end - 1] !== NEWLINE) return;
      const line = parseLine(this.rest);
      if (!line && !this.#mayLackTimestamp) {
        throw new DecodeError('a log line has no timestamp, so the log cannot be followed across breaks');
      }
      this.#mayLackTimestamp = false;
      this.#parts = [];
      this.#size = 0;
      start = end;
      if (line) yield line;
    }
  }
}

/** `gap` is a new line in a log that lacks the last one delivered: it was rotated, or is another container's. */
export type Verdict = 'old' | 'new' | 'gap';

/** One response, which begins some way before the cursor. */
export interface Replay {
  /** Whether the response has come to the cursor, which shows that it is the same log. */
  readonly found: boolean;
  /** A `new` line moves the cursor. */
  judge(line: LogLine): Verdict;
}

/**
 * The place in a log after the last line delivered. Times neither are unique nor always rise, so the place is that
 * line itself, with the number of times that it has occurred.
 */
export class LogCursor {
  #last: LogLine | undefined;
  #newest = 0n;
  #start: bigint | undefined;
  #acceptsGap = false;
  /** For the latest times, how often each text has occurred. */
  readonly #counts = new Map<bigint, Map<string, number>>();

  get hasLine(): boolean {
    return this.#last !== undefined;
  }

  /** A whole second from which a response holds the last line and all later ones. Undefined at the log's beginning. */
  get sinceTime(): string | undefined {
    const time = this.#last?.time ?? this.#start;
    if (time === undefined) return undefined;
    return `${new Date(Number(time / 1_000_000n) - OVERLAP_MS).toISOString().slice(0, 19)}Z`;
  }

  /** Until the first line is delivered, those before `time` count as `old`. */
  startAt(time: bigint): void {
    this.#start = time;
  }

  isBeforeStart({ time }: LogLine): boolean {
    return !this.#last && time < (this.#start ?? time);
  }

  advance(line: LogLine): void {
    const counts = this.#counts.get(line.time) ?? new Map<string, number>();
    this.#counts.set(line.time, counts.set(line.text, (counts.get(line.text) ?? 0) + 1));
    if (this.#counts.size > REMEMBERED_TIMES) this.#counts.delete(this.#counts.keys().next().value as bigint);
    this.#last = line;
    this.#acceptsGap = false;
    if (line.time > this.#newest) this.#newest = line.time;
  }

  /** Lets the next line that is newer than all so far count as `new`, though the last one is gone. */
  acceptGap(): void {
    this.#acceptsGap = true;
  }

  replay(): Replay {
    const last = this.#last;
    let left = last ? (this.#counts.get(last.time)?.get(last.text) ?? 1) : 0;
    return {
      get found(): boolean {
        return left === 0;
      },
      judge: (line) => {
        if (this.isBeforeStart(line)) return 'old';
        if (left > 0 && line.time <= this.#newest) {
          if (line.stamped === last?.stamped) left--;
          return 'old';
        }
        if (left > 0 && !this.#acceptsGap) return 'gap';
        left = 0;
        this.advance(line);
        return 'new';
      },
    };
  }
}
