// Refuses the slips that JavaScript lets through, and TypeScript too once the options are in a variable.
import { checkKnown, checkOneOf } from '../core/options.ts';
import type { DeleteOptions, WriteOptions } from './options.ts';

const REQUEST = ['signal', 'timeoutMs', 'throttle', 'retry', 'guard'];
const SELECTION = ['namespace', 'labelSelector', 'fieldSelector'];
const WRITE = [...REQUEST, 'subresource', 'dryRun', 'fieldManager', 'fieldValidation'];
const DELETE = [...REQUEST, 'preconditions', 'propagationPolicy', 'gracePeriodSeconds', 'dryRun'];
const RAW = [...REQUEST, 'method', 'query', 'body'];

const KNOWN = {
  connect: [
    ...['kubeconfig', 'kubeconfigText', 'context', 'server', 'impersonate', 'serviceAccountDir', 'fieldManager'],
    ...['logger', 'onWarning', 'clock', 'rateLimit', 'requestTimeoutMs', 'watchTimeoutMs', 'healthTimeoutMs'],
  ],
  get: [...REQUEST, 'subresource'],
  list: [
    ...[...SELECTION, 'select', 'metadataOnly', 'limit', 'continue', 'resourceVersion', 'resourceVersionMatch'],
    ...REQUEST,
  ],
  watch: [...SELECTION, 'resourceVersion', 'signal'],
  create: WRITE,
  update: WRITE,
  patch: [...WRITE, 'type'],
  apply: [...WRITE, 'force'],
  delete: DELETE,
  deleteCollection: [...SELECTION, ...DELETE],
  evict: DELETE,
  resolve: REQUEST,
  subresource: RAW,
  request: ['path', ...RAW],
  logs: [...REQUEST, 'container', 'previous', 'tailLines', 'sinceSeconds', 'timestamps'],
};

export function checkOptions(call: keyof typeof KNOWN, options: object): void {
  checkKnown(call, options, KNOWN[call]);
  const { preconditions, fieldValidation } = options as DeleteOptions & WriteOptions;
  if (fieldValidation !== undefined) checkOneOf('fieldValidation', fieldValidation, ['Strict', 'Warn', 'Ignore']);
  if (preconditions) checkKnown('preconditions', preconditions, ['uid', 'resourceVersion']);
}
