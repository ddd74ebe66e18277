import { finished } from 'node:stream/promises';
import { toError } from '../core/errors.ts';
import type { Handler } from './http-server.ts';

export interface Page {
  /** Default: 200. */
  readonly status?: number;
  /** Default: plain text. */
  readonly contentType?: string;
  readonly body: string;
}

/** Makes the page of one path. */
export type Route = (query: URLSearchParams) => Page | Promise<Page>;

export type Routes = ReadonlyMap<string, Route>;

export interface PageOptions {
  /** Serves a page for every method. Default: any method but GET and HEAD gets 405. */
  readonly anyMethod?: boolean;
  /** Gives the text of the 500 that is sent when a route throws. Default: the error's message. */
  readonly describeFailure?: (error: Error) => string;
}

/** How long a shutdown waits for pages in progress. A scrape that hangs must not hold the process. */
export const PAGE_GRACE_MS = 1000;

/** Answers each request with the page of its path. Routes may be added later. */
export function pageHandler(routes: Routes, options: PageOptions = {}): Handler {
  const { anyMethod = false, describeFailure = (error: Error): string => error.message } = options;
  const pageFor = async (url: string, method: string | undefined): Promise<Page> => {
    const path = url.replace(/\?.*/s, '');
    const route = routes.get(path);
    if (!route) return { status: 404, body: 'not found\n' };
    if (!(anyMethod || method === 'GET' || method === 'HEAD')) return { status: 405, body: 'use GET\n' };
    return route(new URLSearchParams(url.slice(path.length)));
  };
  const failure = (error: unknown): Page => ({ status: 500, body: `${describeFailure(toError(error))}\n` });
  return async ({ url = '', method }, response) => {
    const { status = 200, contentType = 'text/plain; charset=utf-8', body } = await pageFor(url, method).catch(failure);
    response.writeHead(status, { 'content-type': contentType, 'x-content-type-options': 'nosniff' }).end(body);
    // A pipelined response whose connection has ended never finishes, so this wait needs a limit.
    await finished(response, { signal: AbortSignal.timeout(PAGE_GRACE_MS) }).catch(() => {});
  };
}
