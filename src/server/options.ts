export interface ListenOptions {
  /** 0 picks a free one; see `ports` on the manager or the webhook. */
  readonly port: number;
  /** Default: every interface. */
  readonly host?: string | undefined;
}

export interface SecureListenOptions extends ListenOptions {
  /** PEM files. They are read again when they change. */
  readonly certFile: string;
  readonly keyFile: string;
  /** If given, a caller must show a certificate that one of these authorities signed. */
  readonly clientCaFile?: string | undefined;
  /** How often the files are checked for a change. Default: 10 s. */
  readonly reloadMs?: number | undefined;
}

/** A certificate and its private key, as PEM. */
export interface KeyPair {
  readonly cert: string;
  readonly key: string;
}
