import { keyOf } from '../api/key.ts';
import type { KubeObject } from '../api/object.ts';
import { KinformError } from '../core/errors.ts';

/** A claim ended, or could not be stored or settled. It is also the reason of a claim's aborted signal. */
export class ClaimError extends KinformError {}

export function notStoredError(object: KubeObject, label: string): ClaimError {
  return new ClaimError(
    `the server accepted the change to the label "${label}" of ${keyOf(object)} but stored something else; check for a mutating webhook`,
  );
}
