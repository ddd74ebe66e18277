// Reads a review's cell from its path.
import { HttpError } from '../../index.ts';
import type { WebhookSettings } from './settings.ts';

/** Throws an HttpError if the path names no cell that is served. */
export function cellOf(path: string, { pathPrefix, serves }: WebhookSettings): string {
  const cell = path.startsWith(pathPrefix) ? decode(path.slice(pathPrefix.length)) : '';
  if (cell && serves(cell)) return cell;
  throw new HttpError(404, 'UnknownCell', `post reviews to ${pathPrefix}CELL, for a cell that is served`);
}

function decode(segment: string): string {
  try {
    return decodeURIComponent(segment.replace(/\/$/, ''));
  } catch {
    return '';
  }
}
