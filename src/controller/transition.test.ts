import { expect, test } from 'vitest';
import { HOT_STREAK, IDLE, transition } from './transition.ts';

const updated = { type: 'updated' };
const own = { ...updated, own: true };
const change = (more) => ({ type: 'change', cause: { reason: updated, uid: 'u', ...more } });
const echo = (more) => ({ ...change(more), type: 'echo' });
const begin = (expectsEchoes = false) => ({ type: 'begin', expectsEchoes });
const end = (type, more) => ({ type: 'end', outcome: { type, ...more } });
const add = (options) => ({ type: 'add', options });
const [retry, forget, hot] = ['retry', 'forget', 'hot'].map((type) => ({ type }));
const echoing = { running: true, echoed: true, reasons: [own] };
const newSpec = { specChanged: true, isPrimary: true };

// biome-ignore format: a table
test.each([
  ['a change runs the key', {}, change(), { changed: 'normal', reasons: [updated] }, [add({})]],
  ['a resync has low priority', {}, change({ priority: 'low' }), { changed: 'low' }, [add({ priority: 'low' })]],
  ['a resync does not lower a change', { changed: 'normal' }, change({ priority: 'low' }), { changed: 'normal' }, [add({ priority: 'low' })]],
  ['a change cuts a backoff short', { outcome: 'error' }, change(), { changed: 'normal' }, [add({})]],
  ['a reason is kept once', { reasons: [updated] }, change(), { reasons: [updated] }, [add({})]],
  ['an echo runs the key again', {}, echo(), { echoed: true, reasons: [own] }, [add({ priority: 'normal' })]],
  ["an echo keeps its run's priority", { priority: 'low' }, echo(), {}, [add({ priority: 'low' })]],
  ['an echo during a run waits for its end', { running: true }, echo(), { echoed: true }, []],
  ['an echo leaves a backoff alone', { outcome: 'error' }, echo(newSpec), { echoed: false, reasons: [] }, []],
  ['an echo does not wake a terminal failure', { outcome: 'terminal' }, echo(), { echoed: false }, []],
  ['an echo with a new spec does', { outcome: 'terminal' }, echo(newSpec), { echoed: true }, [add({ priority: 'normal' })]],
  ['the echo of a hot key waits', { streak: HOT_STREAK + 2 }, echo(), {}, [add({ priority: 'normal', delayMs: 400 })]],
  ['a change to a hot key does not', { streak: HOT_STREAK }, change(), {}, [add({})]],
  ["an echo notes a child's new spec", {}, echo({ specChanged: true }), { changedChildren: ['u'] }, [add({ priority: 'normal' })]],
  ["that child's status waits as an echo does", { streak: HOT_STREAK, changedChildren: ['u'] }, change(), { changed: undefined }, [add({ priority: 'normal', delayMs: 100 })]],
  ['a run on echoes alone lengthens the streak', { echoed: true, streak: 1 }, begin(), { streak: 2, running: true, echoed: false }, []],
  ['a long streak is reported', { echoed: true, streak: HOT_STREAK - 1 }, begin(), { streak: HOT_STREAK }, [hot]],
  ['it is reported once', { echoed: true, streak: HOT_STREAK }, begin(), {}, []],
  ['a run with both causes keeps the streak', { echoed: true, changed: 'normal', streak: 3 }, begin(), { streak: 3 }, []],
  ['so does one that expects echoes', { changed: 'normal', streak: 3 }, begin(true), { streak: 3 }, []],
  ['any other run ends it', { changed: 'low', streak: 3, changedChildren: ['u'] }, begin(), { streak: 0, changedChildren: [], priority: 'low' }, []],
  ['a success resets the backoff', { running: true }, end('success'), { running: false }, [forget]],
  ['a success may ask for a requeue', { running: true }, end('success', { requeueAfterMs: 5 }), {}, [forget, add({ delayMs: 5 })]],
  ['a success heeds its echoes', echoing, end('success'), { reasons: [own] }, [forget, add({ priority: 'normal' })]],
  ['a failure is retried, and drops them', echoing, end('error'), { echoed: false, reasons: [] }, [retry]],
  ['a terminal failure is not retried', echoing, end('terminal'), { reasons: [] }, [forget]],
  ['unless an echo brought a new spec', { ...echoing, newInput: true }, end('terminal'), {}, [forget, add({ priority: 'normal' })]],
  ['a held run keeps its reasons and its backoff', { running: true }, end('held', { reasons: [updated] }), { reasons: [updated] }, []],
  ['it resumes at its priority', { priority: 'low' }, { type: 'resume' }, {}, [add({ priority: 'low', delayMs: 0 })]],
])('%s', (_, before, event, after, effects) => {
  const [state, actual] = transition(Object.freeze({ ...IDLE, ...before }), event);
  expect(state).toMatchObject(after);
  expect(actual).toEqual(effects);
});
