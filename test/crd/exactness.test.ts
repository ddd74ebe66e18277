import { toStandardJsonSchema } from '@valibot/to-json-schema';
import fc from 'fast-check';
import * as v from 'valibot';
import { expect, test } from 'vitest';
import { z } from 'zod';
import { sharedPlane } from '../support/plane.ts';
import { define, dryRun, install } from './fixture.ts';
import { SAMPLES, type Sample } from './samples.ts';

const SEED = Number(process.env.KINFORM_SEED ?? 1);
const samples = fc.sample(SAMPLES, { seed: SEED, numRuns: 70 });

// Installing a CRD is the slow step, so one spec holds all the schemas, each in a field of its own.
const shape = <T>(part: (sample: Sample) => T): Record<string, T> =>
  Object.fromEntries(samples.map((sample, index) => [`s${index}`, part(sample)]));

test.each([
  ['Zod', z.object(shape(({ zod }) => zod.optional()))],
  ['Valibot', toStandardJsonSchema(v.object(shape(({ valibot }) => v.optional(valibot))))],
])('the server accepts what a %s schema accepts, and stores what it gives', async (_, spec) => {
  const kube = await (await sharedPlane()).connect({ rateLimit: { qps: 5000, burst: 5000 } });
  const App = define({ spec });
  await install(kube, App);
  const counts = { accepted: 0, refused: 0, changed: 0 };
  for (const [index, { text, values }] of samples.entries()) {
    const bodies = fc
      .sample(values, { seed: SEED + index, numRuns: 16 })
      .map((it) => JSON.stringify({ [`s${index}`]: it }));
    await Promise.all(
      [...new Set(bodies)].map(async (body) => {
        const { issues, value } = await spec['~standard'].validate(JSON.parse(body));
        const { spec: stored, refusal } = await dryRun(kube, App, JSON.parse(body));
        expect.soft(stored, `${text} given ${body}: ${refusal}`).toEqual(issues ? undefined : value);
        counts[issues ? 'refused' : 'accepted']++;
        if (!issues && JSON.stringify(value).length !== body.length) counts.changed++;
      }),
    );
  }
  expect(Math.min(counts.accepted, counts.refused)).toBeGreaterThan(150);
  expect(counts.changed).toBeGreaterThan(10);
});
