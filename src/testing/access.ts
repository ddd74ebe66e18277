import { randomUUID } from 'node:crypto';
import { writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { stringify } from 'yaml';
import { connect, type Kube } from '../client/client.ts';
import type { ConnectOptions } from '../client/options.ts';
import { onAbort } from '../core/abort.ts';
import type { KeyPair } from './authority.ts';

/** A way into a control plane. */
export interface Endpoint {
  /** The path of a kubeconfig, which kubectl reads too. */
  readonly kubeconfig: string;
  /** A new client. It is closed, at the latest, when the control plane stops. */
  connect(options?: ConnectOptions): Promise<Kube>;
}

export interface Identity extends KeyPair {
  readonly name: string;
  readonly namespace?: string | undefined;
}

/** Writes kubeconfigs, and keeps track of the clients made from them. */
export class Access {
  readonly #dir: string;
  readonly #ca: string;
  readonly #clients = new Set<Kube>();

  constructor(dir: string, ca: string) {
    this.#dir = dir;
    this.#ca = ca;
  }

  async endpoint(server: string, identity: Identity, file = `${randomUUID()}.kubeconfig`): Promise<Endpoint> {
    const kubeconfig = join(this.#dir, file);
    await writeFile(kubeconfig, kubeconfigText(server, this.#ca, identity), { mode: 0o600 });
    return {
      kubeconfig,
      connect: async (options) => {
        const kube = await connect({ ...options, kubeconfig });
        this.#clients.add(kube);
        onAbort(kube.closed, () => this.#clients.delete(kube));
        return kube;
      },
    };
  }

  async close(): Promise<void> {
    await Promise.all([...this.#clients].map((kube) => kube.close()));
  }
}

function kubeconfigText(server: string, ca: string, { name, namespace = 'default', cert, key }: Identity): string {
  const config = {
    apiVersion: 'v1',
    kind: 'Config',
    'current-context': 'sandbox',
    clusters: [{ name: 'sandbox', cluster: { server, 'certificate-authority-data': btoa(ca) } }],
    users: [{ name, user: { 'client-certificate-data': btoa(cert), 'client-key-data': btoa(key) } }],
    contexts: [{ name: 'sandbox', context: { cluster: 'sandbox', user: name, namespace } }],
  };
  return stringify(config, { lineWidth: 0, version: '1.1' });
}
