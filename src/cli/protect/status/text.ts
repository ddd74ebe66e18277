import { terminalSafe } from '../../../core/text.ts';
import type { CellReport, ProtectorReport, ReservationReport } from '../../../protect/model/report.ts';
import { age } from '../../watch/ages.ts';
import { Grid } from '../../watch/layout.ts';
import type { Survey } from './survey.ts';

const HEADINGS = ['PROTECTOR', 'MINIMUM', 'AVAILABLE', 'RESERVED', 'SPARE', 'STATE'];
/** `-o json` has all of a protector's reservations. */
const MAX_RESERVATIONS = 10;

/** A table with one row for each protector. Under each row stand its cells, its reservations and its problems. */
export function* linesOf({ protectors, unprotectedWorkloads }: Survey): Generator<string> {
  const grid = new Grid([]);
  for (const row of [HEADINGS, ...protectors.map(rowOf)]) grid.fit(row);
  if (protectors.length > 0) yield grid.line(HEADINGS);
  for (const protector of protectors) {
    const { cells, reservations, problems } = protector;
    yield grid.line(rowOf(protector));
    yield* cells.map(cellLine);
    yield* reservations.slice(0, MAX_RESERVATIONS).map(reservationLine);
    const rest = reservations.slice(MAX_RESERVATIONS).reduce((sum, { count }) => sum + count, 0);
    if (rest > 0) yield `  reserved: ${rest} more`;
    yield* problems.map(({ critical, message }) => `  ${critical ? 'problem' : 'note'}: ${message}`);
  }
  for (const { kind, namespace, name } of unprotectedWorkloads) {
    yield `problem: ${kind} ${namespace}/${name} is selected for protection and has no protector; check the generator`;
  }
}

function rowOf({
  namespace,
  name,
  minAvailable,
  available,
  total,
  reserved,
  spare,
  cells,
  problems,
}: ProtectorReport): string[] {
  const reasons = [...new Set(problems.map(({ reason }) => reason))].join(',');
  const state = reasons || (cells.every(({ liveness }) => liveness === 'alive') ? 'ok' : 'unknown');
  return [`${namespace}/${name}`, minAvailable, `${available}/${total}`, reserved, spare, state].map((cell) =>
    terminalSafe(String(cell)),
  );
}

function cellLine({ cell, liveness, lastSeenSeconds, available, total }: CellReport): string {
  const seen = lastSeenSeconds === null ? '' : `, last seen ${age(lastSeenSeconds * 1000)} ago`;
  return `  cell ${cell}: ${available}/${total} available, ${liveness === 'unknown' ? 'liveness unknown' : liveness}${seen}`;
}

function reservationLine({ cell, pod, count, ageSeconds }: ReservationReport): string {
  return `  reserved: ${pod ?? (count === 1 ? 'a pod' : `${count} pods`)} in cell ${cell}, ${age(ageSeconds * 1000)} ago`;
}
