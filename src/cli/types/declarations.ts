// Prints types as TypeScript. Users commit the output and compare it in CI, so its layout must not change. It is that
// of Prettier with single quotes and 120 columns.

/** Everything is printed as `readonly`, since the objects that kinform returns are frozen. */
export type Type =
  /** Printed as it is, such as `string` or `kinform.ObjectMeta`. It never holds text from a schema. */
  | { readonly kind: 'keyword'; readonly text: string }
  | { readonly kind: 'literal'; readonly value: string | number | boolean }
  | { readonly kind: 'union'; readonly members: readonly Type[] }
  /** The item is a keyword or a named type, so it needs no parentheses. */
  | { readonly kind: 'array'; readonly item: Type }
  | { readonly kind: 'object'; readonly fields: readonly Field[] }
  | NamedType;

/** An interface if its type is an object, and otherwise an alias. */
export interface NamedType {
  readonly kind: 'named';
  readonly name: string;
  readonly type: Type;
  readonly description?: string | undefined;
}

export interface Field {
  /** Undefined for the index signature. */
  readonly key: string | undefined;
  readonly type: Type;
  readonly optional?: boolean;
  readonly description?: string | undefined;
}

const WIDTH = 120;
const INDENT = '  ';

/** The declarations of `root` and of each named type in it: the aliases, and then the interfaces. */
export function printDeclarations(root: NamedType): string {
  const named = namedTypesIn(root);
  const aliases = named
    .filter(({ type }) => type.kind !== 'object')
    .map(({ name, type }) => statement(`export type ${name} =`, type, ''));
  const interfaces = named
    .filter(({ type }) => type.kind === 'object')
    .map(({ name, type, description }) => `${comment(description, '')}export interface ${name} ${inline(type, '')}\n`);
  return [aliases.join(''), interfaces.join('')].filter(Boolean).join('\n');
}

/** Each comes before the types in it, except that an array comes after its item. */
function namedTypesIn(type: Type): NamedType[] {
  switch (type.kind) {
    case 'named':
      return type.type.kind === 'array' ? [...namedTypesIn(type.type), type] : [type, ...namedTypesIn(type.type)];
    case 'union':
      return type.members.flatMap(namedTypesIn);
    case 'array':
      return namedTypesIn(type.item);
    case 'object':
      return type.fields.flatMap((field) => namedTypesIn(field.type));
    default:
      return [];
  }
}

/** `type` as it stands in a line that is indented by `indent`. */
function inline(type: Type, indent: string): string {
  switch (type.kind) {
    case 'keyword':
      return type.text;
    case 'literal':
      return typeof type.value === 'string' ? quote(type.value) : String(type.value).replace('e+', 'e');
    case 'named':
      return type.name;
    case 'union':
      return type.members.map((member) => unionMember(member, indent)).join(' | ');
    case 'array':
      return `readonly ${inline(type.item, indent)}[]`;
    case 'object':
      return `{\n${type.fields.map((field) => printField(field, indent + INDENT)).join('')}${indent}}`;
  }
}

function unionMember(member: Type, indent: string): string {
  return member.kind === 'union' ? `(${inline(member, indent)})` : inline(member, indent);
}

function printField({ key, type, optional, description }: Field, indent: string): string {
  const name = key === undefined ? '[k: string]' : /^[A-Za-z_$][\w$]*$/.test(key) ? key : quote(key);
  // The word `readonly` does not count toward the width.
  const line = statement(`${indent}${name}${optional ? '?' : ''}:`, type, indent);
  return `${comment(description, indent)}${indent}readonly ${line.slice(indent.length)}`;
}

/** `head`, the type and a semicolon. A union that is too long moves to the next line, or gets a line for each member. */
function statement(head: string, type: Type, indent: string): string {
  const text = `${inline(type, indent)};`;
  if (type.kind !== 'union' || text.includes('\n') || fits(`${head} ${text}`)) return `${head} ${text}\n`;
  const inner = indent + INDENT;
  return `${head}\n${fits(inner + text) ? inner + text : `${memberLines(type.members, inner)};`}\n`;
}

function memberLines(members: readonly Type[], indent: string): string {
  return members
    .map((member) => {
      const line = `${indent}| ${unionMember(member, indent)}`;
      if (member.kind !== 'union' || fits(line)) return line;
      const text = inline(member, indent);
      const inner = indent + INDENT + INDENT;
      return `${indent}| (\n${fits(inner + text) ? inner + text : memberLines(member.members, inner)}\n${indent}  )`;
    })
    .join('\n');
}

function fits(line: string): boolean {
  return line.length <= WIDTH;
}

/** In single quotes, unless double quotes need fewer escapes. */
function quote(text: string): string {
  const json = JSON.stringify(text);
  if (text.split("'").length > text.split('"').length) return json;
  const swapped = json.slice(1, -1).replace(/\\.|'/g, (found) => ({ '\\"': '"', "'": "\\'" })[found] ?? found);
  return `'${swapped}'`;
}

/** A doc comment whose prose cannot end it, or be read as a tag such as `@internal`, which tools act on. */
function comment(description: string | undefined, indent: string): string {
  if (!description?.trim()) return '';
  const lines = description
    .trim()
    .replace(/\r\n?|[\p{Zl}\p{Zp}]/gu, '\n')
    .replace(/(?!\n)[\p{Cc}\p{Bidi_Control}]/gu, ' ')
    .replaceAll('*/', '*\\/')
    .replace(/(?<!\w)@/g, '\\@')
    .split('\n');
  return ['/**', ...lines.map((line) => ` * ${line}`.trimEnd()), ' */'].map((line) => `${indent}${line}\n`).join('');
}
