import { KeyObject, webcrypto } from 'node:crypto';
import * as x509 from '../vendor/x509.ts';
import { LOOPBACK } from './ports.ts';

/** A certificate and its private key, as PEM. */
export interface KeyPair {
  readonly cert: string;
  readonly key: string;
}

const ALGORITHM = { name: 'ECDSA', namedCurve: 'P-256', hash: 'SHA-256' } as const;
const ISSUER = 'CN=kinform-sandbox-ca';
const DAY_MS = 86_400_000;

type Keys = webcrypto.CryptoKeyPair;

function generateKeys(): Promise<Keys> {
  return webcrypto.subtle.generateKey(ALGORITHM, true, ['sign', 'verify']);
}

function toPem(cert: x509.X509Certificate, { privateKey }: Keys): KeyPair {
  const key = KeyObject.from(privateKey).export({ type: 'pkcs8', format: 'pem' });
  return { cert: `${cert.toString('pem')}\n`, key: String(key) };
}

function validity(): { notBefore: Date; notAfter: Date } {
  return { notBefore: new Date(Date.now() - DAY_MS), notAfter: new Date(Date.now() + 365 * DAY_MS) };
}

/** One control plane's certificate authority. Whoever holds it can sign in as anyone. */
export class Authority implements KeyPair {
  readonly cert: string;
  readonly key: string;

  constructor({ cert, key }: KeyPair) {
    this.cert = cert;
    this.key = key;
  }

  static async create(): Promise<Authority> {
    const keys = await generateKeys();
    const cert = await x509.X509CertificateGenerator.createSelfSigned({
      ...validity(),
      name: ISSUER,
      keys,
      signingAlgorithm: ALGORITHM,
      extensions: [
        new x509.BasicConstraintsExtension(true, 0, true),
        new x509.KeyUsagesExtension(x509.KeyUsageFlags.keyCertSign, true),
        await x509.SubjectKeyIdentifierExtension.create(keys.publicKey),
      ],
    });
    return new Authority(toPem(cert, keys));
  }

  /** For a server on loopback. */
  serving(): Promise<KeyPair> {
    return this.#issue(
      'localhost',
      [],
      [
        new x509.ExtendedKeyUsageExtension([x509.ExtendedKeyUsage.serverAuth]),
        new x509.SubjectAlternativeNameExtension([
          { type: 'ip', value: LOOPBACK },
          { type: 'dns', value: 'localhost' },
        ]),
      ],
    );
  }

  /** The API server takes a client certificate's common name as the user, and its organizations as groups. */
  client(user: string, groups: readonly string[]): Promise<KeyPair> {
    return this.#issue(user, groups, [new x509.ExtendedKeyUsageExtension([x509.ExtendedKeyUsage.clientAuth])]);
  }

  async #issue(name: string, groups: readonly string[], extensions: x509.Extension[]): Promise<KeyPair> {
    const keys = await generateKeys();
    const cert = await x509.X509CertificateGenerator.create({
      ...validity(),
      subject: new x509.Name([
        ...groups.map((utf8String) => ({ O: [{ utf8String }] })),
        { CN: [{ utf8String: name }] },
      ]),
      issuer: ISSUER,
      publicKey: keys.publicKey,
      signingKey: await webcrypto.subtle.importKey('pkcs8', x509.PemConverter.decodeFirst(this.key), ALGORITHM, false, [
        'sign',
      ]),
      signingAlgorithm: ALGORITHM,
      extensions: [new x509.KeyUsagesExtension(x509.KeyUsageFlags.digitalSignature, true), ...extensions],
    });
    return toPem(cert, keys);
  }
}
