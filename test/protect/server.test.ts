import { X509Certificate } from 'node:crypto';
import { once } from 'node:events';
import { readFile, writeFile } from 'node:fs/promises';
import { Agent } from 'node:https';
import { connect as dial } from 'node:net';
import { join } from 'node:path';
import { connect } from 'node:tls';
import fc from 'fast-check';
import { ConfigError, ForbiddenError, UsageError } from 'kinform';
import { PodProtector, Webhook } from 'kinform/protect';
import { describe, expect, it } from 'vitest';
import { readReview } from '../../src/protect/webhook/review.ts';
import { HttpError } from '../../src/server/http-error.ts';
import { Authority } from '../../src/testing/authority.ts';
import { parseEnvelope } from '../../src/webhook/review-body.ts';
import { ask, deletionReview, open, post } from './reviews.ts';
import { certificateFiles, eventually, Site } from './rig.ts';

const LOCAL = { host: '127.0.0.1', port: 0 };
const valid = deletionReview('shop', 'web-0');

function parseReview(body: string) {
  const { uid, request } = parseEnvelope(body, 'AdmissionReview');
  return { uid, ...readReview(request) };
}

async function countedAs(site: Site, count: number) {
  const cells = [{ cellID: 'default', aggregation: { totalReplicas: count, availableReplicas: count } }];
  const summary = { totalReplicas: count, aggregatedAvailableReplicas: count, estimatedAvailableReplicas: count };
  const status = { cells, summary };
  await site.kube.update(PodProtector, { ...(await site.protect(0)), status }, { subresource: 'status' });
}

describe.concurrent("the webhook's server", () => {
  it('refuses what is no review with a 4xx that names the cause, and goes on serving', async (context) => {
    const site = await Site.open(context);
    const reasons: string[] = [];
    const onHttpError = ({ reason }: { reason: string }) => {
      reasons.push(reason);
      throw new Error('an observer that fails');
    };
    const port = await site.webhook({ pathPrefix: 'hooks/', cells: ['east'], observer: { onHttpError } });
    const path = '/hooks/east?timeout=10s';
    const cases: [body: unknown, code: number, message: string, options?: object][] = [
      ['', 400, 'not JSON'],
      ['{"kind":', 400, 'not JSON'],
      [`${'['.repeat(100_000)}${']'.repeat(100_000)}`, 400, 'the body must be an object'],
      ['null', 400, 'must be an AdmissionReview'],
      [{ ...valid, request: undefined }, 400, 'request.uid'],
      [deletionReview('shop', 'x', {}, { oldObject: null }), 400, 'request.oldObject.metadata.name'],
      [deletionReview('shop', 'x', { uid: 'a,b' }), 400, 'metadata.uid must be'],
      [deletionReview('shop', 'x', { labels: { app: 1 } }), 400, 'labels must be a map of strings'],
      [deletionReview('shop', 'x', {}, { dryRun: 'false' }), 400, 'dryRun must be a boolean'],
      ['', 405, 'POST', { method: 'GET' }],
      ...['/east', '/hooks/west', '/hooks/%zz', '/hooks/east/more'].map(
        (path) => ['', 404, '/hooks/CELL', { path }] as [string, number, string, object],
      ),
    ];
    for (const [body, code, message, options] of cases) {
      expect(await post(site, port, body, { path, ...options })).toEqual({
        code,
        body: expect.stringContaining(message),
      });
    }
    expect(reasons).toHaveLength(cases.length);
    const update = deletionReview(site.namespace, 'x', {}, { operation: 'UPDATE' });
    expect(await ask(site, port, update, { path })).toEqual({ uid: 'review-x', allowed: true });
  });

  it('refuses a body that is too large or too slow without waiting for its end', async (context) => {
    const site = await Site.open(context);
    const [small, hasty] = await Promise.all([
      site.webhook({ maxBodyBytes: 1000, bodyTimeoutMs: 600_000 }),
      site.webhook({ bodyTimeoutMs: 50 }),
    ]);
    const unfinished = (port: number, start: string, headers = {}) => {
      const { outgoing, answer } = open(site, port, { headers });
      outgoing.write(start);
      return answer;
    };
    expect(await unfinished(small, '{', { 'content-length': 1e9 })).toMatchObject({ code: 413 });
    expect(await unfinished(small, ' '.repeat(1001))).toMatchObject({ code: 413 });
    expect(await unfinished(hasty, '{')).toMatchObject({ code: 408 });
  });

  it('reads any value in any field as a review or as a 400', () => {
    const paths = (value: unknown): string[][] =>
      Object.entries(typeof value === 'object' ? (value ?? {}) : {}).flatMap(([key, below]) => [
        [key],
        ...paths(below).map((path) => [key, ...path]),
      ]);
    const property = fc.property(fc.constantFrom(...paths(valid)), fc.jsonValue({ maxDepth: 2 }), (path, value) => {
      const review = structuredClone(valid);
      path.slice(0, -1).reduce((parent, key) => parent[key], review)[path.at(-1) as string] = value;
      try {
        expect(parseReview(JSON.stringify(review)).uid).toBeTypeOf('string');
      } catch (error) {
        expect(error).toBeInstanceOf(HttpError);
      }
    });
    fc.assert(property, { seed: 1, numRuns: 500 });
  });

  it('serves a new certificate, and keeps the old one while the files do not fit', async (context) => {
    const site = await Site.open(context);
    const stem = join(site.plane.dir, site.namespace);
    const files = await certificateFiles(site.plane, stem);
    const warnings: string[] = [];
    const logger = { ...site.kube.logger, warn: (_: object, message: string) => warnings.push(message) };
    const port = await site.webhook({ https: { ...LOCAL, ...files, reloadMs: 20 }, logger });
    const onDisk = async () => new X509Certificate(await readFile(files.certFile)).fingerprint256;
    const served = async () => {
      const socket = connect({ ...LOCAL, port, ca: site.plane.ca });
      await once(socket, 'secureConnect');
      const { fingerprint256 } = socket.getPeerCertificate();
      socket.destroy();
      return fingerprint256;
    };
    const first = await onDisk();
    await writeFile(files.certFile, (await site.plane.servingCertificate()).cert);
    await eventually(() => expect(warnings).toContain('keeping the old certificate'));
    expect(await served()).toBe(first);
    await certificateFiles(site.plane, stem);
    await eventually(async () => expect(await served()).toBe(await onDisk()));
  });

  it('with a client CA, serves only callers that it signed, and follows a change of it', async (context) => {
    const site = await Site.open(context);
    const [ours, other] = await Promise.all([Authority.create(), Authority.create()]);
    const clientCaFile = join(site.plane.dir, `${site.namespace}-clients.crt`);
    await writeFile(clientCaFile, ours.cert);
    const files = await certificateFiles(site.plane);
    const port = await site.webhook({ https: { ...LOCAL, ...files, clientCaFile, reloadMs: 20 } });
    const [signed, foreign] = await Promise.all([ours.client('apiserver', []), other.client('apiserver', [])]);
    const isServed = (identity: object) => ask(site, port, valid, identity).then(Boolean, () => false);
    const served = () => Promise.all([signed, foreign, {}].map(isServed));
    expect(await served()).toEqual([true, false, false]);
    await writeFile(clientCaFile, other.cert);
    await eventually(async () => expect(await served()).toEqual([false, true, false]));
  });

  it('stores a burst of 500 admissions in at most 50 writes', async (context) => {
    const site = await Site.open(context);
    const [{ proxy, kube }] = await Promise.all([site.proxy(), countedAs(site, 500)]);
    const webhook = await site.newWebhook({ core: kube, https: undefined, http: LOCAL });
    await webhook.start();
    const url = `http://127.0.0.1:${webhook.ports.http}/default?timeout=30s`;
    const admitted = async (_: unknown, index: number) => {
      const body = JSON.stringify(deletionReview(site.namespace, `web-${index}`));
      return (await (await fetch(url, { method: 'POST', body })).json()).response.allowed;
    };
    expect(await Promise.all(Array.from({ length: 500 }, admitted))).toEqual(Array(500).fill(true));
    expect(await site.numbers()).toEqual({ available: 500, reserved: 500 });
    expect(proxy.requests.filter(({ method }) => method === 'PUT').length).toBeLessThanOrEqual(50);
  });

  it('answers the review under way when it stops, and closes every connection', async (context) => {
    const site = await Site.open(context);
    const [{ relay, kube }] = await Promise.all([site.lagging(), countedAs(site, 1)]);
    const webhook = await site.newWebhook({ core: kube });
    await webhook.start();
    const port = webhook.ports.https as number;
    const silent = dial({ ...LOCAL, port })
      .on('error', () => {})
      .resume();
    const closed = new Promise((resolve) => silent.on('close', resolve));
    relay.held = [];
    const options = { agent: new Agent({ keepAlive: true }), path: '/default?timeout=30s' };
    const answer = ask(site, port, deletionReview(site.namespace, 'x'), options);
    await site.counted(1, 1);
    const stopped = webhook.stop();
    expect(webhook.ready).toBe(false);
    relay.release();
    expect(await answer).toMatchObject({ allowed: true });
    await Promise.all([stopped, closed]);
  });

  it('does not start without its certificate, port or permissions, and then holds no port', async (context) => {
    const site = await Site.open(context);
    const files = await certificateFiles(site.plane);
    const start = async (options: object) => {
      const webhook = await site.newWebhook(options);
      return webhook.start().finally(() => expect(webhook.ports.https).toBeUndefined());
    };
    await expect(start({ https: { ...LOCAL, ...files, keyFile: files.certFile } })).rejects.toThrow(ConfigError);
    await expect(start({ http: { ...LOCAL, port: await site.webhook() } })).rejects.toThrow(/cannot listen on port/);
    const nobody = await site.plane.addUser(site.namespace);
    await expect(start({ core: await nobody.connect() })).rejects.toThrow(ForbiddenError);
    const mutual = { ...LOCAL, ...files, clientCaFile: files.certFile };
    for (const options of [{}, { http: LOCAL, dryrun: true }, { http: LOCAL, https: mutual }]) {
      expect(() => new Webhook({ core: site.kube, ...options })).toThrow(UsageError);
    }
  });
});
