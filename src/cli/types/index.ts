export { addTypes } from './command.ts';
