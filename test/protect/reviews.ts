// Reviews posted straight to a webhook, for what an API server does not send or does not pass on.
import type { IncomingMessage } from 'node:http';
import { type RequestOptions, request } from 'node:https';
import { text } from 'node:stream/consumers';
import type { Site } from './rig.ts';

export function deletionReview(namespace: string, name: string, metadata: object = {}, request: object = {}) {
  const oldObject = {
    metadata: { namespace, name, uid: `uid-${name}`, labels: { app: 'web' }, ...metadata },
    status: { phase: 'Running', conditions: [{ type: 'Ready', status: 'True' }] },
  };
  const resource = { group: '', version: 'v1', resource: 'pods' };
  return {
    apiVersion: 'admission.k8s.io/v1',
    kind: 'AdmissionReview',
    request: { uid: `review-${name}`, operation: 'DELETE', resource, namespace, name, oldObject, ...request },
  };
}

export function evictionReview(namespace: string, name: string) {
  return deletionReview(namespace, name, {}, { operation: 'CREATE', subResource: 'eviction', oldObject: null });
}

/** Opens a request and leaves its body to the caller. */
export function open(site: Site, port: number, options: RequestOptions = {}) {
  const target = { host: '127.0.0.1', port, path: '/default', method: 'POST', ca: site.plane.ca, agent: false };
  const outgoing = request({ ...target, ...options });
  const answer = new Promise<IncomingMessage>((resolve, reject) =>
    outgoing.on('response', resolve).on('error', reject),
  );
  return { outgoing, answer: answer.then(async (reply) => ({ code: reply.statusCode, body: await text(reply) })) };
}

export function post(site: Site, port: number, body: unknown, options?: RequestOptions) {
  const { outgoing, answer } = open(site, port, options);
  outgoing.end(typeof body === 'string' ? body : JSON.stringify(body));
  return answer;
}

/** The `response` of the review that comes back. */
export async function ask(site: Site, port: number, review: object, options?: RequestOptions) {
  return JSON.parse((await post(site, port, review, options)).body).response;
}
