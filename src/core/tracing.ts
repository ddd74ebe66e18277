// OpenTelemetry spans for runs and their requests. Only types are imported from its API.
//
// An SDK registers its parts on `globalThis`, where every 1.x copy of the API finds them, and so does this file. An
// imported copy would refuse an SDK that registered through an older one. prom-client installs the newest, so the spans
// would then vanish without a word.

import type {
  Attributes,
  Context,
  ContextManager,
  Span,
  SpanKind,
  SpanStatusCode,
  TextMapPropagator,
  TracerProvider,
} from '@opentelemetry/api';

export type { Span };

interface Registered {
  readonly trace?: TracerProvider;
  readonly context?: ContextManager;
  readonly propagation?: TextMapPropagator;
}

/** What a context holds within a run. */
interface RunMark {
  readonly span: Span;
  /** The context in which the run began. */
  readonly outer: Context;
}

/** Does `work` in a new client span, and adds that span's trace headers to `headers` first. */
export type WithClientSpan = <T>(
  name: string,
  attributes: Attributes,
  headers: Record<string, unknown>,
  work: (span: Span) => Promise<T>,
) => Promise<T>;

const API = Symbol.for('opentelemetry.js.api.1');
const RUN = Symbol('kinform run');
const TRACER_NAME = 'kinform';
const CLIENT: SpanKind.CLIENT = 2;
const ERROR: SpanStatusCode.ERROR = 2;

function registered(): Registered {
  return (globalThis as { [API]?: Registered })[API] ?? {};
}

/** Does `work` in the root span of a new trace. It gets no span if no SDK has registered. */
export function withRunSpan<T>(
  name: string,
  attributes: Attributes,
  work: (span: Span | undefined) => Promise<T>,
): Promise<T> {
  const { trace, context } = registered();
  if (!trace) return work(undefined);
  const outer = context?.active();
  return trace.getTracer(TRACER_NAME).startActiveSpan(name, { root: true, attributes }, (span) => {
    const done = context ? context.with(context.active().setValue(RUN, { span, outer }), () => work(span)) : work(span);
    return done.finally(() => span.end());
  });
}

/** Undefined unless the caller is within a run that is recorded and has not ended. */
export function clientSpans(): WithClientSpan | undefined {
  const { trace, context, propagation } = registered();
  if (!(trace && context && markIn(context)?.span.isRecording())) return undefined;
  return (name, attributes, headers, work) =>
    trace.getTracer(TRACER_NAME).startActiveSpan(name, { kind: CLIENT, attributes }, (span) => {
      propagation?.inject(context.active(), headers, { set: Reflect.set });
      return work(span).finally(() => span.end());
    });
}

/** Starts background work as if no run were under way, so that its spans do not become the run's. */
export function outsideRun<T>(work: () => T): T {
  const { context } = registered();
  const mark = context && markIn(context);
  return mark ? context.with(mark.outer, work) : work();
}

/** `type` is a class's name or an HTTP status. It takes no message, since one may quote an object's content. */
export function markFailed(span: Span, type: string): void {
  span.setAttribute('error.type', type).setStatus({ code: ERROR });
}

function markIn(context: ContextManager): RunMark | undefined {
  return context.active().getValue(RUN) as RunMark | undefined;
}
