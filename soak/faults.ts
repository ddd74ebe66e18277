import type { Fault } from 'kinform/testing';
import type { Member } from './member.ts';

export interface Target {
  readonly member: Member;
  /** Resolves when the fault is to end. */
  last(): Promise<void>;
}

type Strike = (target: Target) => Promise<void>;

/** `reset` ends the open watches, so that new ones meet the fault. */
function proxied(fault: Fault, { reset = false } = {}): Strike {
  return async ({ member: { proxy }, last }) => {
    const injected = proxy.inject(fault);
    if (reset) proxy.reset();
    await last().finally(injected.remove);
  };
}

const watches: Fault['match'] = ({ watch }) => watch;
const writes: Fault['match'] = ({ method }) => method !== 'GET';
const HTML = { status: 502, headers: { 'content-type': 'text/html' }, body: '<h1>Bad Gateway</h1>' };

/** Each resolves once it has undone what needs undoing. A connection that was silenced stays silent. */
export const FAULTS: Readonly<Record<string, Strike>> = {
  'connection reset': proxied({ times: 0 }, { reset: true }),
  'no headers': proxied({ hang: true, times: 5 }, { reset: true }),
  '410': proxied({ match: watches, respond: { status: 410 }, times: 6 }, { reset: true }),
  '429': proxied({ respond: { status: 429, headers: { 'retry-after': '1' } } }, { reset: true }),
  '500': proxied({ respond: { status: 500 } }),
  'HTML 502': proxied({ respond: HTML }, { reset: true }),
  'cut streams': proxied({ match: watches, cutAfterBytes: 1500 }, { reset: true }),
  'tiny chunks': proxied({ match: watches, chunkBytes: 61, times: 2 }, { reset: true }),
  'lost responses': proxied({ match: writes, dropResponse: true, times: 20 }),
  'late writes': proxied({ match: writes, delayMs: 3000 }),
  'failing Lease writes': proxied({ match: '/leases/', respond: { status: 500 } }),
  async 'silent connection'({ member, last }) {
    member.proxy.blackhole();
    await last();
  },
  async partition({ member, last }) {
    member.proxy.partition();
    await last().finally(() => member.proxy.heal());
  },
  async freeze({ member, last }) {
    member.signal('SIGSTOP');
    await last().finally(() => member.signal('SIGCONT'));
  },
};

/** These replace a replica, so the one whose memory is followed is spared them. */
export const DEATHS = ['SIGKILL', 'SIGTERM'] as const;
