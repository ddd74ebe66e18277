import { type ChildProcess, fork } from 'node:child_process';
import { EventEmitter, once } from 'node:events';
import { closeSync, openSync } from 'node:fs';
import type { FaultProxy } from 'kinform/testing';
import type { Command, Message } from './protocol.ts';

const PATIENCE_MS = 60_000;

type Events = { [Each in Message as Each['type']]: [Each] } & { crash: [Error] };

export interface MemberOptions {
  readonly program: URL;
  /** The program gets these as JSON in its argument, with the member's `name` and its proxy's `kubeconfig`. */
  readonly settings: object;
  readonly logDir: string;
}

/** A place for one replica: its process, which may be replaced, and the fault proxy that it talks through. */
export class Member extends EventEmitter<Events> {
  readonly name: string;
  readonly proxy: FaultProxy;
  readonly #options: MemberOptions;
  readonly #log: string;
  #child: ChildProcess | undefined;
  /** Undefined while no replica is ready. */
  webhookPort: number | undefined;

  constructor(name: string, proxy: FaultProxy, options: MemberOptions) {
    super();
    this.name = name;
    this.proxy = proxy;
    this.#options = options;
    this.#log = `${options.logDir}/${name}.log`;
  }

  /** Undefined while the place is empty. */
  get pid(): number | undefined {
    return this.#child?.pid;
  }

  async start(): Promise<void> {
    const log = openSync(this.#log, 'a');
    const settings = JSON.stringify({ ...this.#options.settings, name: this.name, kubeconfig: this.proxy.kubeconfig });
    const child = fork(this.#options.program, [settings], {
      execArgv: ['--expose-gc', '--import', 'tsx'],
      stdio: ['ignore', log, log, 'ipc'],
      detached: true,
    });
    closeSync(log);
    this.#child = child;
    child.on('message', (message: Message) => this.emit(message.type, message as never));
    child.on('exit', (code, signal) => {
      if (this.#child === child)
        this.emit('crash', new Error(`${this.name} ended (${code ?? signal}); see ${this.#log}`));
    });
    this.webhookPort = (await this.#next('ready')).webhookPort;
  }

  /** After SIGTERM, the replica has to end by itself and with code 0. */
  async stop(signal: 'SIGTERM' | 'SIGKILL'): Promise<void> {
    const child = this.#child;
    this.#child = this.webhookPort = undefined;
    if (!child?.kill(signal)) return;
    const timer = setTimeout(() => child.kill('SIGKILL'), PATIENCE_MS);
    const [code] = await once(child, 'exit').finally(() => clearTimeout(timer));
    if (signal === 'SIGTERM' && code !== 0) throw new Error(`${this.name} did not shut down cleanly; see ${this.#log}`);
  }

  signal(signal: 'SIGSTOP' | 'SIGCONT' | 'SIGKILL'): void {
    this.#child?.kill(signal);
  }

  tell(command: Command): void {
    this.#child?.send(command, () => {});
  }

  async caches(): Promise<Events['caches'][0]['caches']> {
    this.tell('report');
    return (await this.#next('caches')).caches;
  }

  async #next<Type extends Message['type']>(type: Type): Promise<Events[Type][0]> {
    const [message] = await once(this, type, { signal: AbortSignal.timeout(PATIENCE_MS) }).catch(() => {
      throw new Error(`${this.name} sent no "${type}" in ${PATIENCE_MS / 1000} s; see ${this.#log}`);
    });
    return message;
  }
}
