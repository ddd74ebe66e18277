// Reads the struct declarations in checkouts of k8s.io/api and k8s.io/apimachinery. The Go sources say what
// OpenAPI and the .proto files do not: which empty values JSON leaves out, and which it writes as null.
import { existsSync, readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';

/** A Go type with aliases resolved. `name` is a built-in type, or `import/path.Name` for a struct. */
export type GoType =
  | { readonly kind: 'named'; readonly name: string }
  | { readonly kind: 'pointer' | 'slice' | 'map'; readonly of: GoType };

export interface GoField {
  /** Empty for an embedded struct whose fields JSON inlines. */
  readonly json: string;
  readonly omitEmpty: boolean;
  readonly omitZero: boolean;
  /** The protobuf field number. TypeMeta has none. */
  readonly number: number | undefined;
  readonly type: GoType;
}

interface Declaration {
  readonly imports: ReadonlyMap<string, string>;
  readonly underlying: string;
  readonly body: string;
}

export const META = 'k8s.io/apimachinery/pkg/apis/meta/v1';

const BUILT_IN = /^(string|bool|byte|u?int(32|64)?|float(32|64))$/;
const DECLARATION = /^type (\w+) (?:=\s)?(?:struct \{\n([\s\S]*?)^\}|(\S+))/gm;
const FIELD = /^\t(?:\w+\s+)?([^\s/]\S*)\s+`(.*)`/gm;

export class GoSources {
  readonly #roots: Readonly<Record<string, string>>;
  readonly #packages = new Map<string, Map<string, Declaration>>();

  constructor(api: string, apimachinery: string) {
    this.#roots = { api, apimachinery };
  }

  /** The fields of the struct `import/path.Name`, or undefined if neither checkout declares it. */
  fields(name: string): GoField[] | undefined {
    const dot = name.lastIndexOf('.');
    const path = name.slice(0, dot);
    const declaration = this.#package(path).get(name.slice(dot + 1));
    if (!declaration) return undefined;
    return [...declaration.body.matchAll(FIELD)].flatMap(([, type = '', tags = '']) => {
      const [json = '', ...options] = /json:"([^"]*)"/.exec(tags)?.[1]?.split(',') ?? ['-'];
      if (json === '-') return [];
      const number = /protobuf:"\w+,(\d+)/.exec(tags)?.[1];
      return {
        json,
        omitEmpty: options.includes('omitempty'),
        omitZero: options.includes('omitzero'),
        number: number === undefined ? undefined : Number(number),
        type: this.#resolve(type, path, declaration.imports),
      };
    });
  }

  #resolve(text: string, path: string, imports: ReadonlyMap<string, string>): GoType {
    const [, prefix, rest = ''] = /^(\*|\[\]|map\[[^\]]+\])(.*)/.exec(text) ?? [];
    if (prefix) {
      const kind = prefix === '*' ? 'pointer' : prefix === '[]' ? 'slice' : 'map';
      return { kind, of: this.#resolve(rest, path, imports) };
    }
    if (BUILT_IN.test(text)) return { kind: 'named', name: text };
    const [name = '', qualifier] = text.split('.').reverse();
    const home = qualifier ? (imports.get(qualifier) ?? qualifier) : path;
    const declaration = this.#package(home).get(name);
    if (!declaration) throw new Error(`${path} uses ${text}, which the checkouts do not declare`);
    return declaration.underlying.startsWith('struct')
      ? { kind: 'named', name: `${home}.${name}` }
      : this.#resolve(declaration.underlying, home, declaration.imports);
  }

  #package(path: string): Map<string, Declaration> {
    const known = this.#packages.get(path);
    if (known) return known;
    const declarations = new Map<string, Declaration>();
    this.#packages.set(path, declarations);
    const [, module = '', ...rest] = path.split('/');
    const root = this.#roots[module];
    if (!root || !existsSync(join(root, ...rest))) return declarations;
    for (const file of readdirSync(join(root, ...rest))) {
      if (!file.endsWith('.go') || /_test|generated/.test(file)) continue;
      const source = readFileSync(join(root, ...rest, file), 'utf8');
      const imports = new Map<string, string>();
      for (const [, alias, imported = ''] of source.matchAll(/^(?:import |\t)(?:(\w+) )?"(k8s\.io\/[^"]+)"$/gm)) {
        imports.set(alias ?? imported.slice(imported.lastIndexOf('/') + 1), imported);
      }
      for (const [, name = '', body = '', underlying = 'struct'] of source.matchAll(DECLARATION)) {
        declarations.set(name, { imports, underlying, body });
      }
    }
    return declarations;
  }
}
