import { CustomResourceDefinition } from '../../api/builtins.ts';
import { qualifiedName } from '../../api/resource.ts';
import type { Kube } from '../../client/client.ts';
import { parseDocuments } from '../../client/config/documents.ts';
import { Fields } from '../../client/config/fields.ts';
import { readText, readTextFile } from '../../client/config/files.ts';
import { NotFoundError } from '../../client/errors.ts';
import { ConfigError, UsageError } from '../../core/errors.ts';
import { type CrdVersion, crdsAmong, versionOf } from './crd.ts';

/** The CRDs in a YAML or JSON file; `-` is stdin. */
export async function fromFile(path: string, version: string | undefined): Promise<CrdVersion[]> {
  const subject = path === '-' ? 'stdin' : `the file ${JSON.stringify(path)}`;
  const text = await (path === '-' ? readText(process.stdin, subject) : readTextFile(path, 'the file'));
  const crds = crdsAmong(parseDocuments(text, subject), subject);
  if (crds.length === 0) throw new ConfigError(`${subject} holds no CustomResourceDefinition`);
  return crds.map((crd) => versionOf(crd, version));
}

/** The CRD of the resource that kubectl would take `text` for. */
export async function fromCluster(kube: Kube, text: string, version: string | undefined): Promise<CrdVersion> {
  const found = await kube.resolve(text);
  const name = qualifiedName(found);
  const crd = await kube.get(CustomResourceDefinition, name).catch((error: unknown) => {
    if (!(error instanceof NotFoundError)) throw error;
    throw new UsageError(`${name} has no CRD; the built-in kinds are exported from 'kinform'`);
  });
  const named = text.toLowerCase().endsWith(`.${found.version}.${found.group}`) ? found.version : undefined;
  return versionOf(new Fields(crd, `the CRD ${name}`), version ?? named);
}
