export { crdOf } from './crd.ts';
export {
  type DefinedObject,
  type DefinedResource,
  type DefineResourceOptions,
  defineResource,
  type Frozen,
  type ObjectOf,
  type PrinterColumn,
  type StandardStatus,
} from './define.ts';
export { embedded } from './embedded.ts';
export type { SchemaIssue, SchemaResult, StandardSchema } from './standard-schema.ts';
