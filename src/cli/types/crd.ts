import { type Resource, resource } from '../../api/resource.ts';
import { Fields } from '../../client/config/fields.ts';
import { toError } from '../../core/errors.ts';

/** One version of a custom resource. */
export interface CrdVersion {
  readonly resource: Resource;
  /** Its `openAPIV3Schema`. */
  readonly schema: Fields;
}

const KIND = 'CustomResourceDefinition';

/** The CRDs among a file's documents, and in its lists. Other objects are passed over, as an install bundle has many. */
export function crdsAmong(documents: Iterable<unknown>, subject: string): Fields[] {
  return [...documents]
    .map((document, index) => new Fields(document, `document ${index + 1} of ${subject}`))
    .flatMap((object) => (object.text('kind')?.endsWith('List') ? object.children('items') : [object]))
    .filter((object) => object.text('kind') === KIND);
}

/** Reads the version called `wanted`; by default the stored one, or the first that is served if that one is not. */
export function versionOf(crd: Fields, wanted: string | undefined): CrdVersion {
  if (crd.text('apiVersion') !== 'apiextensions.k8s.io/v1') {
    throw crd.error('"apiVersion" must be apiextensions.k8s.io/v1; no server since Kubernetes 1.22 takes another');
  }
  const spec = crd.child('spec');
  const served = spec.children('versions').filter((version) => version.flag('served'));
  const names = served.map((version) => version.required('name'));
  const chosen = wanted ? served[names.indexOf(wanted)] : (served.find((item) => item.flag('storage')) ?? served[0]);
  if (served.length === 0) throw crd.error('it serves no version');
  if (!chosen) throw crd.error(`it does not serve ${JSON.stringify(wanted)}; it serves ${names.join(', ')}`);
  const described = describe(spec, chosen.required('name'));
  const subject = `the schema of ${described.kind} in ${crd.subject}`;
  // A CRD that dates from v1beta1 may have no schema, and then keeps every field.
  const schema = chosen.child('schema').raw('openAPIV3Schema') ?? { 'x-kubernetes-preserve-unknown-fields': true };
  return { resource: described, schema: new Fields(schema, subject) };
}

function describe(spec: Fields, version: string): Resource {
  const scope = spec.required('scope');
  if (scope !== 'Namespaced' && scope !== 'Cluster') throw spec.error('"scope" must be Namespaced or Cluster');
  const names = spec.child('names');
  const [group, kind, plural] = [spec.required('group'), names.required('kind'), names.required('plural')];
  if (!/^[A-Za-z]/.test(kind)) throw names.error('"kind" must start with a letter');
  try {
    return resource({ group, version, kind, plural, namespaced: scope === 'Namespaced' });
  } catch (error) {
    throw spec.error(toError(error).message);
  }
}
