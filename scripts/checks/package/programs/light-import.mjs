// Fails if importing kinform loads anything that only the command, the protector, the test kit or an option needs.
import { register } from 'node:module';

const HOOK = `
  export async function load(url, context, next) {
    if (/dist.((cli|protect|testing)[/]|vendor.(?!encoding|heap-js))|node_modules.(commander|prom-client|@opentelemetry)/.test(url))
      throw new Error('importing kinform loads ' + url);
    return next(url, context);
  }`;
register(`data:text/javascript,${encodeURIComponent(HOOK)}`);
await import('kinform');
if ('require' in globalThis) throw new Error('importing kinform defines a global require');
