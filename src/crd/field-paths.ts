// Printer columns, selectable fields and the scale subresource name fields by path. The server lets a wrong path in a
// column or a scale pass, and then shows nothing, so each is checked against the schema here.
import type { CustomResourceDefinitionVersion } from '../api/generated/apiextensions.ts';
import { UsageError } from '../core/errors.ts';
import { checkKnown } from '../core/options.ts';
import { listOf } from '../core/text.ts';
import type { DefineResourceOptions, PrinterColumn } from './define.ts';
import { embeddedSchema } from './embedded.ts';
import { PRESERVE, type Props } from './props.ts';

type PathOptions = Pick<
  CustomResourceDefinitionVersion,
  'additionalPrinterColumns' | 'selectableFields' | 'subresources'
>;

/** `.name`, `['name']`, or an index or filter in brackets. A dot within a name has a backslash before it. */
const STEP = /\.((?:\\.|[^.[\\])+)|\['([^']*)'\]|\[(?:"[^"]*"|'[^']*'|[^\]"'])+\]/gy;
const MAX_SELECTABLE_FIELDS = 8;

export function pathOptions(definition: DefineResourceOptions, schema: Props): PathOptions {
  const { printerColumns, selectableFields, scale } = definition;
  const of = `of ${definition.kind} ${definition.version}`;
  if (scale) {
    checkKnown(`the scale ${of}`, scale, ['specReplicasPath', 'statusReplicasPath', 'labelSelectorPath']);
    checkField(schema, scale.specReplicasPath, ['spec'], ['integer'], `scale.specReplicasPath ${of}`);
    checkField(schema, scale.statusReplicasPath, ['status'], ['integer'], `scale.statusReplicasPath ${of}`);
    if (scale.labelSelectorPath !== undefined) {
      checkField(schema, scale.labelSelectorPath, ['spec', 'status'], ['string'], `scale.labelSelectorPath ${of}`);
    }
  }
  const selectable = [...new Set(selectableFields)];
  if (selectable.length > MAX_SELECTABLE_FIELDS) {
    throw new UsageError(`the server allows ${MAX_SELECTABLE_FIELDS} selectableFields ${of}, not ${selectable.length}`);
  }
  for (const path of selectable) {
    checkField(schema, path, ['spec', 'status'], ['string', 'integer', 'boolean'], `a selectable field ${of}`);
  }
  return {
    subresources: { status: {}, ...(scale && { scale }) },
    ...(printerColumns && { additionalPrinterColumns: printerColumns.map((it) => columnOf(it, schema, of)) }),
    ...(selectable.length > 0 && { selectableFields: selectable.map((jsonPath) => ({ jsonPath })) }),
  };
}

function columnOf(column: PrinterColumn, schema: Props, of: string): PrinterColumn & { readonly type: string } {
  checkKnown(`a printer column ${of}`, column, ['name', 'jsonPath', 'type', 'description', 'format', 'priority']);
  if (!column.name) throw new UsageError(`a printer column ${of} needs a name`);
  const what = `the printer column ${JSON.stringify(column.name)} ${of}`;
  const whole = { properties: { ...schema.properties, metadata: embeddedSchema('metav1.ObjectMeta') } };
  const { type: found, format } = fieldAt(whole, column.jsonPath, what);
  const natural = (['integer', 'number', 'boolean'] as const).find((it) => it === found);
  const type = column.type ?? natural ?? (format === 'date-time' ? 'date' : 'string');
  const fits = {
    string: [found],
    date: ['string'],
    boolean: ['boolean'],
    integer: ['integer', 'number'],
    number: ['integer', 'number'],
  }[type];
  if (!fits || (found && !fits.includes(found))) {
    throw new UsageError(
      `${what} has the type ${type}, but ${column.jsonPath} is of type ${found}; leave the type out`,
    );
  }
  return { ...column, type };
}

function checkField(
  schema: Props,
  path: string,
  parts: readonly string[],
  types: readonly string[],
  what: string,
): void {
  const { type } = fieldAt(schema, path, what);
  if (!parts.some((part) => path.startsWith(`.${part}.`)) || path.includes('[')) {
    throw new UsageError(`${what} must be a path under .${parts.join(' or .')} with no brackets, not ${path}`);
  }
  if (!types.includes(type ?? '')) {
    throw new UsageError(`${what} must be of type ${types.join(' or ')}, but ${path} is of type ${type ?? 'unknown'}`);
  }
}

/** The schema at a JSONPath. It is empty below a value that may hold anything. */
function fieldAt(root: Props, path: string, what: string): Props {
  const steps = typeof path === 'string' && path.startsWith('.') ? [...path.matchAll(STEP)] : [];
  if (steps.length === 0 || steps.map(([text]) => text).join('') !== path) {
    throw new UsageError(`${what} needs a path such as .spec.replicas, not ${JSON.stringify(path)}`);
  }
  let schema = root;
  for (const { 0: text, 1: dotted, 2: quoted, index } of steps) {
    const name = (dotted ?? quoted)?.replace(/\\(.)/g, '$1');
    const fields = new Map(Object.entries(schema.properties ?? {}));
    const next = name === undefined ? schema.items : (fields.get(name) ?? schema.additionalProperties);
    if (!next && (schema[PRESERVE] || name === '*')) return {};
    if (!next) {
      const has = fields.size > 0 ? `; it has ${listOf([...fields.keys()], 12)}` : '';
      throw new UsageError(`${what} names ${path}, but ${path.slice(0, index) || 'the object'} has no ${text}${has}`);
    }
    schema = next as Props;
  }
  return schema;
}
