// A CRD has no `propertyNames`, so the rules on a map's keys become a CEL rule.
import type { Place } from './place.ts';
import { isEmpty, type Props, RULES, visibleToCel } from './props.ts';

/** The server refuses a CRD with a rule whose estimated cost is higher. */
const RULE_BUDGET = 10_000_000;
/** The same limit for all the rules of one version together. */
const SCHEMA_BUDGET = 100_000_000;
/** The entries that the server assumes in a map without `maxProperties`: a 3 MiB request of the shortest ones. */
const MOST_ENTRIES = (3 * 1024 * 1024) / 7;

/** The keywords that hold the keys of `map` to the string schema `keys`. */
export function keyRule(keys: Props, map: Props, at: Place): Props {
  const { type, description, title, minLength, maxLength, pattern, allOf = [], ...others } = keys;
  const patterns = [pattern, ...allOf.map((check) => check.pattern ?? null)].filter((it) => it !== undefined);
  const tests = [
    ...(minLength ? [[`size(k) >= ${minLength}`, `have at least ${minLength} characters`]] : []),
    ...(maxLength === undefined ? [] : [[`size(k) <= ${maxLength}`, `have at most ${maxLength} characters`]]),
    ...patterns.map((it) => [`k.matches(${JSON.stringify(it)})`, `match ${it}`]),
  ];
  if (type !== 'string' || !isEmpty(others) || patterns.includes(null)) return lost('these rules on its keys', at);
  if (tests.length === 0) return {};
  if (!visibleToCel(map)) return lost('rules on the keys of a map whose values have no type', at);
  const perKey = 4 + 3 * tests.length + patterns.join('').length / 4;
  const cost = at.occurrences * (map.maxProperties ?? MOST_ENTRIES) * perKey;
  if (cost > RULE_BUDGET || at.findings.keyRuleCost + cost > SCHEMA_BUDGET) {
    return lost('rules on its keys, unless this map has a small maxProperties and the lists around it a maxItems', at);
  }
  at.findings.keyRuleCost += cost;
  const rule = `self.all(k, ${tests.map(([test]) => test).join(' && ')})`;
  const message = `each key must ${tests.map(([, text]) => text).join(' and ')}`;
  return { [RULES]: [{ rule, message }] };
}

function lost(rule: string, at: Place): Props {
  at.lose(rule);
  return {};
}
