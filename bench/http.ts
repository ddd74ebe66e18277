import { request } from 'node:https';
import { buffer } from 'node:stream/consumers';
import { Authority } from '../src/testing/authority.ts';
import type { ControlPlane } from '../src/testing/index.ts';

/** A response body as it is, read as an administrator from a server with one of the control plane's certificates. */
export async function fetchBytes(plane: ControlPlane, url: string, accept = '*/*'): Promise<Buffer> {
  const identity = await new Authority(plane.address.authority).client('bench', ['system:masters']);
  return new Promise((resolve, reject) => {
    request(url, { ...identity, ca: plane.ca, headers: { accept }, agent: false }, (response) => {
      if (response.statusCode === 200) resolve(buffer(response));
      else reject(new Error(`${url} answered ${response.resume().statusCode}`));
    })
      .on('error', reject)
      .end();
  });
}
