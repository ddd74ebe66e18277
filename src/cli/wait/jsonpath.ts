import { KinformError, LimitError } from '../../core/errors.ts';
import type { Operand, Operator, Path, Step } from './jsonpath-parser.ts';

/** Unions and `..` multiply the values at each step, so a short path could otherwise run for hours. */
const MAX_VISITS = 1_000_000;

/** The values that `path` leads to. A missing key or index leads to none, since it may yet appear. */
export function evaluate(path: Path, root: unknown): unknown[] {
  return new Evaluation().follow(path, root);
}

class Evaluation {
  #visits = 0;

  follow(path: Path, root: unknown): unknown[] {
    return path.reduce((values, step) => values.flatMap((value) => this.#counted(this.#apply(step, value))), [root]);
  }

  #apply(step: Step, value: unknown): unknown[] {
    switch (step.type) {
      case 'key':
        return isMap(value) && Object.hasOwn(value, step.key) ? [value[step.key]] : [];
      case 'index':
        return itemsOf(value).slice(step.index, step.index + 1 || undefined);
      case 'slice':
        return this.#counted(itemsOf(value).slice(step.start, step.end)).filter((_, at) => at % step.stride === 0);
      case 'children':
        return childrenOf(value);
      case 'descendants': {
        const found = [value];
        for (const parent of found) for (const child of childrenOf(parent)) found.push(child);
        return found;
      }
      case 'union':
        return step.paths.flatMap((path) => this.follow(path, value));
      case 'having':
        return this.#counted(itemsOf(value)).filter((item) => this.follow(step.path, item).length > 0);
      case 'comparing':
        return this.#counted(itemsOf(value)).filter((item) => {
          const [left, right] = [this.#operand(step.left, item), this.#operand(step.right, item)];
          return left !== undefined && right !== undefined && compare(left, step.operator, right);
        });
    }
  }

  #operand(operand: Operand, item: unknown): unknown {
    const values = typeof operand === 'object' ? this.follow(operand, item) : [operand];
    if (values.length > 1) throw new KinformError(`a filter compares one value at a time, not ${values.length}`);
    return values[0];
  }

  #counted(values: unknown[]): unknown[] {
    this.#visits += values.length || 1;
    if (this.#visits > MAX_VISITS) throw new LimitError(`the path visits more than ${MAX_VISITS} values`);
    return values;
  }
}

function compare(left: unknown, operator: Operator, right: unknown): boolean {
  const ordered = operator !== '==' && operator !== '!=';
  if (typeof left !== typeof right || typeof left === 'object' || (ordered && typeof left === 'boolean')) {
    throw new KinformError(`a filter cannot compare ${kindOf(left)} with ${kindOf(right)} by ${operator}`);
  }
  const order =
    typeof left === 'string'
      ? Buffer.compare(Buffer.from(left), Buffer.from(String(right)))
      : Number(left) - Number(right);
  if (order === 0) return operator !== '!=' && operator.endsWith('=');
  return operator === '!=' || operator.startsWith(order < 0 ? '<' : '>');
}

function isMap(value: unknown): value is Record<string, unknown> {
  return typeof value === 'object' && value !== null && !Array.isArray(value);
}

function childrenOf(value: unknown): unknown[] {
  return typeof value === 'object' && value !== null ? Object.values(value) : [];
}

function itemsOf(value: unknown): unknown[] {
  if (value === null || Array.isArray(value)) return value ?? [];
  throw new KinformError(`an index or a filter needs a list, not ${kindOf(value)}`);
}

/** A JSON value's type, with its article. */
export function kindOf(value: unknown): string {
  if (value === null) return 'null';
  return Array.isArray(value) ? 'a list' : isMap(value) ? 'a map' : `a ${typeof value}`;
}
