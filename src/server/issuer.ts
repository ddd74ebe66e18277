// Makes keys and X.509 certificates. Its library is slow to import, so load this file only when it is needed.
import { KeyObject, webcrypto } from 'node:crypto';
import { isIP } from 'node:net';
import * as x509 from '../vendor/x509.ts';
import type { KeyPair } from './options.ts';

export interface Validity {
  readonly notBefore: Date;
  readonly notAfter: Date;
}

const ALGORITHM = { name: 'ECDSA', namedCurve: 'P-256', hash: 'SHA-256' } as const;

type Keys = webcrypto.CryptoKeyPair;

/** A new certificate authority, which signs itself. */
export async function createAuthority(commonName: string, validity: Validity): Promise<KeyPair> {
  const keys = await generateKeys();
  const cert = await x509.X509CertificateGenerator.createSelfSigned({
    ...validity,
    name: subjectOf(commonName, []),
    keys,
    signingAlgorithm: ALGORITHM,
    extensions: [
      new x509.BasicConstraintsExtension(true, 0, true),
      new x509.KeyUsagesExtension(x509.KeyUsageFlags.keyCertSign, true),
      await x509.SubjectKeyIdentifierExtension.create(keys.publicKey),
    ],
  });
  return toPem(cert, keys);
}

/** A server's certificate for some DNS names and IP addresses. It is valid for as long as its authority is. */
export function issueServing(authority: KeyPair, hosts: readonly string[]): Promise<KeyPair> {
  return issue(authority, subjectOf('kinform', []), [
    new x509.ExtendedKeyUsageExtension([x509.ExtendedKeyUsage.serverAuth]),
    new x509.SubjectAlternativeNameExtension(hosts.map((value) => ({ type: isIP(value) ? 'ip' : 'dns', value }))),
  ]);
}

/** The API server takes a client certificate's common name as the user, and its organizations as groups. */
export function issueClient(authority: KeyPair, user: string, groups: readonly string[]): Promise<KeyPair> {
  return issue(authority, subjectOf(user, groups), [
    new x509.ExtendedKeyUsageExtension([x509.ExtendedKeyUsage.clientAuth]),
  ]);
}

async function issue(authority: KeyPair, subject: x509.Name, extensions: x509.Extension[]): Promise<KeyPair> {
  const { subjectName, notBefore, notAfter } = new x509.X509Certificate(authority.cert);
  const keys = await generateKeys();
  const signingKey = x509.PemConverter.decodeFirst(authority.key);
  const cert = await x509.X509CertificateGenerator.create({
    notBefore,
    notAfter,
    subject,
    issuer: subjectName,
    publicKey: keys.publicKey,
    signingKey: await webcrypto.subtle.importKey('pkcs8', signingKey, ALGORITHM, false, ['sign']),
    signingAlgorithm: ALGORITHM,
    extensions: [new x509.KeyUsagesExtension(x509.KeyUsageFlags.digitalSignature, true), ...extensions],
  });
  return toPem(cert, keys);
}

function subjectOf(commonName: string, organizations: readonly string[]): x509.Name {
  return new x509.Name([
    ...organizations.map((utf8String) => ({ O: [{ utf8String }] })),
    { CN: [{ utf8String: commonName }] },
  ]);
}

function generateKeys(): Promise<Keys> {
  return webcrypto.subtle.generateKey(ALGORITHM, true, ['sign', 'verify']);
}

function toPem(cert: x509.X509Certificate, { privateKey }: Keys): KeyPair {
  const key = KeyObject.from(privateKey).export({ type: 'pkcs8', format: 'pem' });
  return { cert: `${cert.toString('pem')}\n`, key: String(key) };
}
