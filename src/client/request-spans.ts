// A span for each HTTP exchange of a run, by OpenTelemetry's semantic conventions for HTTP clients.
import { toError } from '../core/errors.ts';
import { clientSpans, markFailed } from '../core/tracing.ts';
import type { Target } from './paths.ts';
import type { HttpResponse } from './transport/http.ts';

/** Calls `send` in a span that ends with the response's headers. It adds the trace headers to `headers` first. */
export type TraceExchange = (
  headers: Record<string, unknown>,
  send: () => Promise<HttpResponse>,
) => Promise<HttpResponse>;

/** Traces the exchanges of one call. Undefined outside a traced run. */
export function exchangeTracer(server: URL, call: Target & { readonly method: string }): TraceExchange | undefined {
  const withSpan = clientSpans();
  if (!withSpan) return undefined;
  const { method, path, action } = call;
  // Span names must be few, and a raw path may hold any object's name.
  const name = action.resource.startsWith('/') ? method : `${method} ${action.resource}`;
  const attributes = {
    'http.request.method': method,
    // The server's user and password are left out, and so is the query, in which a caller can put anything.
    'url.full': `${server.origin}${server.pathname.replace(/\/$/, '')}${path}`,
    'server.address': server.hostname.replace(/^\[|\]$/g, ''),
    'server.port': Number(server.port) || (server.protocol === 'https:' ? 443 : 80),
    'k8s.namespace.name': action.namespace,
    'kinform.verb': action.verb,
  };
  let sent = 0;
  return (headers, send) =>
    withSpan(name, attributes, headers, async (span) => {
      if (sent > 0) span.setAttribute('http.request.resend_count', sent);
      sent++;
      try {
        const response = await send();
        span.setAttribute('http.response.status_code', response.status);
        if (response.status >= 400) markFailed(span, String(response.status));
        return response;
      } catch (error) {
        markFailed(span, toError(error).name);
        throw error;
      }
    });
}
