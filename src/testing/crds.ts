import { fileURLToPath } from 'node:url';
import { CustomResourceDefinition } from '../api/builtins.ts';
import type { Draft } from '../api/object.ts';
import { type Resource, resource, sameResource } from '../api/resource.ts';
import type { Kube } from '../client/client.ts';
import { parseDocuments } from '../client/config/documents.ts';
import { readTextFile } from '../client/config/files.ts';
import { Scope } from '../core/abort.ts';
import { UsageError } from '../core/errors.ts';
import { crdOf } from '../crd/crd.ts';
import { type DefinedResource, isDefined } from '../crd/define.ts';
import { until } from './until.ts';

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
  await Promise.all(applied.map((crd) => served(admin, crd, signal)));
}

/** The versions of a defined resource make one CRD between them. */
async function crdsFrom(sources: readonly CrdSource[]): Promise<Crd[]> {
  const defined = [...new Set(sources)].filter((source): source is DefinedResource => isDefined(source as Resource));
  const crds: Crd[] = [];
  for (const source of new Set(sources)) {
    if (typeof source === 'string' || source instanceof URL) crds.push(...(await readCrds(source)));
    else if (isDefined(source as Resource)) {
      const versions = defined.filter((other) => sameResource(other, source as Resource));
      if (versions[0] === source) crds.push(crdOf(...versions));
    } else if ((source as Crd | undefined)?.spec) crds.push(source as Crd);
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

/** Being established is not enough: discovery and the type's storage follow a moment later. */
async function served(admin: Kube, crd: CustomResourceDefinition, outer: AbortSignal): Promise<void> {
  const { group, names, scope: crdScope, versions } = crd.spec;
  const scope = new Scope(outer);
  const { signal } = scope;
  const check = async (): Promise<boolean> => {
    const { status } = await admin.get(CustomResourceDefinition, crd, { signal });
    const refusal = status?.conditions?.find(({ type, status }) => type === 'NamesAccepted' && status === 'False');
    if (refusal) scope.abort(new UsageError(`cannot install ${crd.metadata.name}: ${refusal.message}`));
    for (const { name: version } of versions.filter(({ served }) => served)) {
      const path = `/apis/${group}/${version}`;
      const { resources } = await admin.request<{ resources: { name: string }[] }>({ path, signal });
      if (!resources.some(({ name }) => name === names.plural)) return false;
      const type = resource({ ...names, group, version, namespaced: crdScope === 'Namespaced' });
      await admin.list(type, { limit: 1, retry: false, signal });
    }
    return true;
  };
  await until(`${crd.metadata.name} to be served`, check, signal).finally(() => scope.dispose());
}
