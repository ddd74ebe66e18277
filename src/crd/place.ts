import { LimitError } from '../core/errors.ts';

const MAX_DEPTH = 100;
const MAX_NODES = 50_000;

/** What the conversion of a schema has found. Each entry starts with its path. */
export class Findings {
  /** Rules that the CRD does not carry, and that a validating webhook can enforce. */
  readonly lost: string[] = [];
  /** What neither can do. */
  readonly refused: string[] = [];
  nodes = 0;
  /** The estimated CEL cost of the rules on map keys so far. */
  keyRuleCost = 0;
}

/** Where in a resource's schema the conversion is. */
export class Place {
  readonly findings: Findings;
  readonly path: string;
  /** The most values that one object can have here. The server multiplies a CEL rule's cost by it. */
  readonly occurrences: number;
  readonly #depth: number;

  constructor(findings: Findings, path: string, occurrences = 1, depth = 0) {
    if (depth > MAX_DEPTH) throw new LimitError(`${path.slice(0, 80)}… is nested more than ${MAX_DEPTH} deep`);
    if (++findings.nodes > MAX_NODES) throw new LimitError(`the schema has more than ${MAX_NODES} parts`);
    this.findings = findings;
    this.path = path;
    this.occurrences = occurrences;
    this.#depth = depth;
  }

  field(name: string): Place {
    return this.#below(stepTo(name), 1);
  }

  /** Each item of a list, or each value of a map, that has at most `most` of them. */
  each(most = Number.POSITIVE_INFINITY): Place {
    return this.#below('[*]', most);
  }

  /** One of a union's branches. */
  branch(): Place {
    return this.#below('', 1);
  }

  lose(rule: string): void {
    this.findings.lost.push(`${this.path}: ${rule}`);
  }

  refuse(reason: string): void {
    this.findings.refused.push(`${this.path}: ${reason}`);
  }

  #below(step: string, times: number): Place {
    return new Place(this.findings, this.path + step, this.occurrences * times, this.#depth + 1);
  }
}

/** One step of a path in a message: `.name`, `[0]` or `["app.kubernetes.io/name"]`. */
export function stepTo(key: PropertyKey): string {
  if (typeof key === 'number') return `[${key}]`;
  return /^[\w$-]+$/.test(String(key)) ? `.${String(key)}` : `[${JSON.stringify(String(key))}]`;
}
