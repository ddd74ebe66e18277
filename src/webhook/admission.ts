// Answers one AdmissionReview with a user's function.
import { STATUS_CODES } from 'node:http';
import jsonPatch from 'fast-json-patch';
import type { KubeObject } from '../api/object.ts';
import { qualifiedName } from '../api/resource.ts';
import { abortable } from '../core/abort.ts';
import { toError, UsageError } from '../core/errors.ts';
import { deepFreeze } from '../core/freeze.ts';
import { AdmissionDenied } from './errors.ts';
import { ExactJson } from './exact-integers.ts';
import { type Hook, OPERATIONS } from './hook.ts';
import { checkNesting, malformed, parseEnvelope, type ReviewField, shownToCaller } from './review-body.ts';
import type { AdmissionRequest, Operation } from './types.ts';

export interface Outcome {
  /** The response, as JSON. */
  readonly answer: string;
  readonly denied?: boolean;
  /** What went wrong, if the function neither answered nor denied. */
  readonly failure?: Error | undefined;
}

const VERDICT_FIELDS = ['allowed', 'denied', 'valid', 'success', 'ok', 'error', 'errors', 'issues', 'message'];
/** The reasons by which clients tell errors apart, where they differ from the name of the HTTP status. */
const REASONS: Readonly<Record<number, string>> = { 422: 'Invalid', 500: 'InternalError', 504: 'Timeout' };

/** Rejects only with an HttpError, for a body that is not a review of the hook's resource. */
export async function admit(hook: Hook, body: string, signal: AbortSignal): Promise<Outcome> {
  const json = new ExactJson();
  const { apiVersion, uid, request: fields } = parseEnvelope(body, 'AdmissionReview', (text) => json.parse(text));
  const warnings: string[] = [];
  const warn = (message: string): void => void warnings.push(shownToCaller(String(message)));
  const request = { ...requestOf(hook, fields), uid, signal, warn };
  const subject = request.operation === 'DELETE' ? 'oldObject' : 'object';
  const object = (fields.at(subject).object ?? malformed(`request.${subject} is missing`)) as unknown as KubeObject;
  const answer = (response: object): string =>
    JSON.stringify({
      apiVersion,
      kind: 'AdmissionReview',
      response: { uid, ...response, ...(warnings.length > 0 && { warnings }) },
    });
  try {
    checkNesting([object, request.oldObject]);
    deepFreeze(request.oldObject);
    if (hook.type === 'validate') {
      checkVerdict(await abortable(Promise.resolve(hook.run(deepFreeze(object), request)), signal));
      return { answer: answer({ allowed: true }) };
    }
    const copy = structuredClone(object);
    const changes = changesOf(object, (await abortable(Promise.resolve(hook.run(copy, request)), signal)) ?? copy);
    const patch = changes.length > 0 && {
      patchType: 'JSONPatch',
      patch: Buffer.from(json.stringify(changes)).toString('base64'),
    };
    return { answer: answer({ allowed: true, ...patch }) };
  } catch (thrown) {
    const failure = thrown instanceof AdmissionDenied ? undefined : toError(signal.aborted ? signal.reason : thrown);
    const { code, message } = failure
      ? { code: signal.aborted ? 504 : 500, message: `the webhook failed: ${failure.message}` }
      : (thrown as AdmissionDenied);
    const reason = REASONS[code] ?? STATUS_CODES[code]?.replaceAll(' ', '');
    const status = { status: 'Failure', code, reason, message: shownToCaller(message) };
    return { answer: answer({ allowed: false, status }), denied: true, failure };
  }
}

function requestOf({ resource, type }: Hook, request: ReviewField): Omit<AdmissionRequest, 'uid' | 'signal' | 'warn'> {
  const target = request.at('resource');
  const asked = [target.at('group').text ?? '', target.at('version').text, target.at('resource').text];
  if (asked.join('/') !== [resource.group, resource.version, resource.plural].join('/')) {
    malformed(
      `this path reviews ${resource.version} of ${qualifiedName(resource)}, and the request is for another resource`,
    );
  }
  const operation = request.at('operation').text as Operation;
  if (!OPERATIONS[type].includes(operation))
    malformed(`request.operation must be one of ${OPERATIONS[type].join(', ')}`);
  const user = request.at('userInfo');
  const texts = (list: ReviewField): string[] => list.items.map(({ text = '' }) => text);
  const extra = user.at('extra');
  return {
    operation,
    name: request.at('name').text || undefined,
    namespace: (resource.namespaced && request.at('namespace').text) || undefined,
    subresource: request.at('subResource').text || undefined,
    oldObject: request.at('oldObject').object as KubeObject | undefined,
    dryRun: request.at('dryRun').flag,
    user: {
      username: user.at('username').text ?? '',
      uid: user.at('uid').text,
      groups: texts(user.at('groups')),
      extra: Object.fromEntries(Object.keys(extra.object ?? {}).map((key) => [key, texts(extra.at(key))])),
    },
  };
}

/** An arrow function may return whatever its last call did. But what looks like a verdict must not be taken to allow. */
function checkVerdict(returned: unknown): void {
  const isReport = returned instanceof Object && VERDICT_FIELDS.some((field) => field in returned);
  if (returned === false || typeof returned === 'string' || Array.isArray(returned) || isReport) {
    throw new UsageError('validate returned a value, which means nothing; to deny, throw new AdmissionDenied(message)');
  }
}

/** The JSON Patch from the object as it came to the function's result as JSON, which has no `undefined` and no Date. */
function changesOf(before: KubeObject, result: unknown): unknown[] {
  if (typeof (result as KubeObject).metadata !== 'object') {
    throw new UsageError('mutate must return the whole object, or nothing');
  }
  const { apiVersion, kind } = before;
  return jsonPatch.compare(before, JSON.parse(JSON.stringify({ ...(result as object), apiVersion, kind })));
}
