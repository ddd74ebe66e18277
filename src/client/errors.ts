import { DecodeError, KinformError, TimeoutError, UsageError } from '../core/errors.ts';

export interface StatusCause {
  readonly reason?: string;
  readonly message?: string;
  readonly field?: string;
}

/** The server's account of a failure. */
export interface Status {
  readonly code?: number;
  readonly reason?: string;
  readonly message?: string;
  readonly details?: {
    readonly name?: string;
    readonly group?: string;
    readonly kind?: string;
    readonly uid?: string;
    readonly causes?: readonly StatusCause[];
    readonly retryAfterSeconds?: number;
  };
}

/** What a request tried to do, in RBAC's terms. */
export interface Action {
  readonly verb: string;
  /** As kubectl spells it (`pods`, `deployments.apps`, `pods/status`), or a path. */
  readonly resource: string;
  readonly namespace?: string | undefined;
  readonly name?: string | undefined;
}

/** The server refused a request. */
export class ApiError extends KinformError {
  /** The HTTP status. */
  readonly code: number;
  /** The server's word for the failure, such as `Expired`; empty if it gave none. */
  readonly reason: string;
  readonly status: Status;
  readonly action: Action;
  /** How long the server asked us to wait. */
  readonly retryAfterMs: number | undefined;

  constructor(action: Action, status: Status, retryAfterMs?: number) {
    super(`cannot ${describe(action)}: ${status.message || `HTTP ${status.code}`}${advice(action, status)}`);
    const seconds = status.details?.retryAfterSeconds;
    this.code = status.code ?? 500;
    this.reason = status.reason ?? '';
    this.status = status;
    this.action = action;
    this.retryAfterMs = retryAfterMs ?? (seconds ? seconds * 1000 : undefined);
  }
}

/** 401: the credentials were not accepted. */
export class UnauthorizedError extends ApiError {}
/** 403: RBAC or an admission controller said no. */
export class ForbiddenError extends ApiError {}
/** 404: no such object, or no such resource. */
export class NotFoundError extends ApiError {}
/** 409: a precondition no longer holds, or an apply met another field manager. */
export class ConflictError extends ApiError {}
/** 409: the name is taken. */
export class AlreadyExistsError extends ApiError {}
/** 410: the resourceVersion or continue token is too old. */
export class GoneError extends ApiError {}
/** 422: validation or a JSON-patch `test` failed. */
export class InvalidError extends ApiError {}
/** 429: the server is overloaded, or a disruption budget is spent. */
export class TooManyRequestsError extends ApiError {}

/** No complete answer came. */
export class ConnectionError extends KinformError {
  /** False only when the request surely never left. If true, a write may have happened. */
  readonly sent: boolean;

  constructor(message: string, sent: boolean, options?: ErrorOptions) {
    super(message, options);
    this.sent = sent;
  }
}

const CLASSES: Readonly<Record<number, typeof ApiError>> = {
  401: UnauthorizedError,
  403: ForbiddenError,
  404: NotFoundError,
  409: ConflictError,
  410: GoneError,
  422: InvalidError,
  429: TooManyRequestsError,
};

export function apiError(action: Action, status: Status, retryAfterMs?: number): ApiError {
  const Class = status.reason === 'AlreadyExists' ? AlreadyExistsError : (CLASSES[status.code ?? 500] ?? ApiError);
  return new Class(action, withoutPatchedObject(status), retryAfterMs);
}

/** When a patch gives an object that the server cannot decode, its refusal quotes all of that object, a Secret's data too. */
function withoutPatchedObject(status: Status): Status {
  const { message, details } = status;
  if (!Array.isArray(details?.causes) || !details.causes.some((cause) => cause?.field === 'patch')) return status;
  const cut = (text = ''): string => String(text).replace(/Invalid value: "[^"\\]*(?:\\.[^"\\]*)*"/g, 'Invalid value');
  const causes = details.causes.map((cause) => ({ ...cause, message: cut(cause?.message) }));
  return { ...status, message: cut(message), details: { ...details, causes } };
}

/** A webhook may refuse with any code, but the server always words the refusal in one of these ways. */
export function fromWebhook({ status }: ApiError): boolean {
  return /admission webhook "|failed calling webhook "/.test(status.message ?? '');
}

/** Whether the server said that an object is absent. Any other 404 is about the resource, or comes from a proxy. */
export function isMissingObject(error: unknown): boolean {
  return error instanceof NotFoundError && Boolean(error.status.details?.name) && !fromWebhook(error);
}

/** For `catch`: an absent object becomes undefined, and any other error is thrown again. */
export function undefinedIfMissing(error: unknown): undefined {
  if (!isMissingObject(error)) throw error;
}

/** No verdict came, so asking again may help. */
export function isOutage(error: unknown): boolean {
  if (error instanceof ApiError) return (error.code >= 500 || error.code === 429) && !fromWebhook(error);
  return error instanceof ConnectionError || error instanceof TimeoutError || error instanceof DecodeError;
}

/** Whether a write whose request failed in this way may have happened all the same, or may yet. */
export function mayHaveHappened(error: unknown): boolean {
  if (error instanceof ConnectionError) return error.sent;
  return error instanceof ApiError ? error.code >= 500 && !fromWebhook(error) : !(error instanceof UsageError);
}

export function describe({ verb, resource, namespace, name }: Action): string {
  const named = name ? ` ${JSON.stringify(name)}` : '';
  return `${verb} ${resource}${named}${namespace ? ` in namespace ${JSON.stringify(namespace)}` : ''}`;
}

function advice({ verb, resource, namespace }: Action, { code, message = '', details }: Status): string {
  if (code === 401) return '; check that the credentials are current and meant for this cluster';
  // A 404 that names no object is about the resource itself.
  if (code === 404 && !details?.name && /^[^/]+\./.test(resource))
    return '; check that its CRD is installed, with this version, plural and scope';
  if (code !== 403 || !message.includes(`cannot ${verb} resource`)) return '';
  return `; add the verb "${verb}" to a ${namespace ? 'Role' : 'ClusterRole'}`;
}
