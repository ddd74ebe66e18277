import { fileURLToPath } from 'node:url';
import { CustomResourceDefinition } from '../api/builtins.ts';
import type { Draft } from '../api/object.ts';
import type { Resource } from '../api/resource.ts';
import type { Kube } from '../client/client.ts';
import { parseDocuments } from '../client/config/documents.ts';
import { readTextFile } from '../client/config/files.ts';
import { untilServed } from '../client/crd-served.ts';
import { UsageError } from '../core/errors.ts';
import { crdsOf } from '../crd/crds-of.ts';
import { type DefinedResource, isDefined } from '../crd/define.ts';

type Crd = Draft<CustomResourceDefinition>;

/** A defined resource, a CRD, or the path or URL of a YAML or JSON file that holds CRDs. */
export type CrdSource = string | URL | Crd | DefinedResource;

export async function installCrds(
  admin: Kube,
  sources: CrdSource | readonly CrdSource[],
  signal: AbortSignal,
): Promise<void> {
  const crds = await crdsFrom([sources].flat());
  const options = { force: true, signal };
  const applied = await Promise.all(crds.map((crd) => admin.apply(CustomResourceDefinition, unowned(crd), options)));
  await Promise.all(applied.map((crd) => untilServed(admin, crd, signal)));
}

async function crdsFrom(sources: readonly CrdSource[]): Promise<Crd[]> {
  const crds = crdsOf(sources as readonly Resource[]);
  for (const source of new Set(sources.filter((source) => !isDefined(source as Resource)))) {
    if (typeof source === 'string' || source instanceof URL) crds.push(...(await readCrds(source)));
    else if ((source as Crd | undefined)?.spec) crds.push(source as Crd);
    else
      throw new UsageError(
        'to install a CRD, give the CRD, its file, or what defineResource returns; resource() has no schema',
      );
  }
  return crds;
}

async function readCrds(source: string | URL): Promise<Crd[]> {
  const path = source instanceof URL ? fileURLToPath(source) : source;
  const subject = `the CRD file ${JSON.stringify(path)}`;
  const documents = [...parseDocuments(await readTextFile(path, 'the CRD file'), subject)] as (Listed | null)[];
  const objects = documents.flatMap((document) => (Array.isArray(document?.items) ? document.items : [document]));
  const crds = objects.filter((object) => object?.kind === 'CustomResourceDefinition');
  if (crds.length === 0) throw new UsageError(`${subject} holds no CustomResourceDefinition`);
  return crds as Crd[];
}

type Listed = Crd & { readonly items?: Listed[] };

/** A CRD exported from another cluster carries an identity and a status that mean nothing in this one. */
function unowned({ metadata, spec }: Crd): Crd {
  return { metadata: { name: metadata?.name, labels: metadata?.labels, annotations: metadata?.annotations }, spec };
}
