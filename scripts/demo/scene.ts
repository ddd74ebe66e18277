import type { Kube } from 'kinform';
import type { ControlPlane } from 'kinform/testing';
import type { Screen } from './screen.ts';

export interface Stage {
  /** Runs the kubelet stand-in and, if `plane.binaries` has it, the controller manager. */
  readonly plane: ControlPlane;
  /** An administrator's client. */
  readonly kube: Kube;
  readonly screen: Screen;
  readonly signal: AbortSignal;
}

/** One part of the demo. It throws if what it shows does not happen. */
export interface Scene {
  readonly title: string;
  play(stage: Stage): Promise<void>;
}
