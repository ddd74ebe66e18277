import '../core/bundled-require.ts';

export type { ApiServer } from './api-server.ts';
export type { KeyPair } from './authority.ts';
export { type BinaryOptions, findBinaries } from './binaries/find.ts';
export type { Binaries } from './binaries/inspect.ts';
export { type ControlPlane, type Snapshot, startControlPlane } from './control-plane.ts';
export type { CrdSource } from './crds.ts';
export { ControlPlaneError } from './errors.ts';
export { FakeClock } from './fake-clock.ts';
export { attachControlPlane, type ControlPlaneAddress, type ControlPlaneHandle } from './handle.ts';
export type * from './kubelet/index.ts';
export type { RunningManager } from './operators.ts';
export type { ControllerManagerOptions, ControlPlaneOptions } from './options.ts';
export type { FaultProxy, ProxyOptions } from './proxy/fault-proxy.ts';
export type { Fault, InjectedFault, ProxiedRequest, ScriptedResponse } from './proxy/faults.ts';
export type { GrantOptions, Rule, User, UserOptions } from './users.ts';
