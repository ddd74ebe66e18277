import { KinformError } from '../core/errors.ts';

/** Throw it from a reconcile when trying again cannot help. It is reported, and the key waits for the next change. */
export class TerminalError extends KinformError {}

/** A key waits for a cache: for the outcome of a write whose answer was lost, or to catch up with a change of leader. */
export class StaleCacheError extends KinformError {}

/** A key keeps triggering itself through its own writes, and is being slowed. */
export class HotLoopError extends KinformError {}

/** An apply met an object of the same name that the reconciled object does not control. */
export class NotOwnedError extends KinformError {}

/** The reconciled object is gone or going. It ends the reconcile and is no failure, so a `catch` should throw it on. */
export class ObsoleteError extends KinformError {}
