export { checkLabel, type Labels, SelectorError } from './label.ts';
export { LabelIndex } from './label-index.ts';
export type { Requirement } from './requirement.ts';
export { formatSelector, matchesSelector, parseSelector, type Selector } from './selector.ts';
export { SelectorIndex } from './selector-index.ts';
