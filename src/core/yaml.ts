/** kubectl reads YAML 1.1, where a bare `no` is not a namespace's name. Anchors would only make the text hard to read. */
export const YAML_OPTIONS = { compat: 'yaml-1.1', aliasDuplicateObjects: false } as const;

/** The objects as one YAML stream, for `kubectl apply --server-side -f -`. */
export async function toYaml(objects: readonly object[]): Promise<string> {
  const { stringify } = await import('yaml');
  return objects.map((object) => stringify(object, { ...YAML_OPTIONS, lineWidth: 0 })).join('---\n');
}
