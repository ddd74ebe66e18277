/** One comma-separated part of a field selector. A backslash escapes a comma, an equals sign or itself. */
const TERM = /(?:[^\\,]|\\.)+/gs;
const PARTS = /^([^=!]+)(!=|==|=)(.*)$/s;

/**
 * Whether `object` matches a field selector, or undefined where only the server can say: a field that the object lacks
 * may have a default, or be the server's alias for another.
 */
export function matchesFields(selector: string, object: object): boolean | undefined {
  const verdicts = (selector.match(TERM) ?? []).map((term) => {
    const [, path = '', operator, escaped = ''] = PARTS.exec(term) ?? [];
    const value = path.split('.').reduce((at: unknown, name) => (at as Record<string, unknown>)?.[name], object);
    return typeof value === 'string' ? (value === escaped.replace(/\\(.)/gs, '$1')) === (operator !== '!=') : undefined;
  });
  return verdicts.includes(false) ? false : verdicts.includes(undefined) ? undefined : true;
}

/** The terms of a field selector that an object can never stop matching: those on its name and namespace. */
export function identityTerms(selector: string): string {
  return (selector.match(TERM) ?? []).filter((term) => /^metadata\.name(space)?[=!]/.test(term)).join();
}

/** The one name that a field selector asks for, which RBAC compares with a rule's `resourceNames`. */
export function selectedName(selector: string): string | undefined {
  const term = selector.match(TERM)?.find((text) => text.startsWith('metadata.name='));
  return PARTS.exec(term ?? '')?.[3]?.replace(/\\(.)/gs, '$1');
}
