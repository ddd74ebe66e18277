// Answers one ConversionReview.
import { abortable } from '../core/abort.ts';
import { KinformError, toError } from '../core/errors.ts';
import { yieldIfBusy } from '../core/event-loop.ts';
import type { Outcome } from './admission.ts';
import type { Conversions, Convertible } from './conversions.ts';
import { ExactJson } from './exact-integers.ts';
import { checkNesting, malformed, parseEnvelope, shownToCaller } from './review-body.ts';

/** Rejects only with an HttpError, for a body that is not such a review. */
export async function convertReview(conversions: Conversions, body: string, signal: AbortSignal): Promise<Outcome> {
  const json = new ExactJson();
  const { apiVersion, uid, request } = parseEnvelope(body, 'ConversionReview', (text) => json.parse(text));
  const desired = request.at('desiredAPIVersion').text ?? malformed('request.desiredAPIVersion is missing');
  const objects = request.at('objects').items.map((item) => {
    const name = [item.at('metadata').at('namespace').text, item.at('metadata').at('name').text]
      .filter(Boolean)
      .join('/');
    const label = `${item.at('kind').text} ${JSON.stringify(name)} from ${item.at('apiVersion').text}`;
    return { object: item.object as Convertible, label };
  });
  const answer = (response: object): string =>
    json.stringify({ apiVersion, kind: 'ConversionReview', response: { uid, ...response } });
  const convertedObjects: Convertible[] = [];
  try {
    for (const { object } of objects) {
      checkNesting(object);
      convertedObjects.push(await abortable(conversions.convert(object, desired), signal));
      // A review may hold a whole list, and must not keep the Lease from being renewed.
      await yieldIfBusy();
    }
    return { answer: answer({ result: { status: 'Success' }, convertedObjects }) };
  } catch (cause) {
    const subject = objects[convertedObjects.length]?.label ?? 'the objects';
    const failure = new KinformError(`cannot convert ${subject} to ${desired}: ${toError(cause).message}`, { cause });
    return { answer: answer({ result: { status: 'Failure', message: shownToCaller(failure.message) } }), failure };
  }
}
