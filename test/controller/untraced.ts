// Runs one reconcile with no SDK registered, and prints the OpenTelemetry modules that were loaded on the way.
import { createRequire, register } from 'node:module';

const HOOK = `
  import { writeSync } from 'node:fs';
  export function load(url, context, next) {
    if (url.includes('@opentelemetry')) writeSync(1, url + '\\n');
    return next(url, context);
  }`;
register(`data:text/javascript,${encodeURIComponent(HOOK)}`);

const [namespace = '', alsoImport] = process.argv.slice(2);
const { ConfigMap, connect, Manager, Secret } = await import('kinform');
if (alsoImport) await import(alsoImport);
const kube = await connect();
const manager = new Manager(kube, { namespaces: [namespace], preflight: false, debug: { port: 0 } });
const stop = new AbortController();
manager.controller(Secret).reconcile(async (_, ctx) => {
  await ctx.apply(ConfigMap, { metadata: { name: 'child' } });
  stop.abort();
});
await manager.run({ signal: stop.signal });
await kube.close();
const required = Object.keys(createRequire(import.meta.url).cache).filter((path) => path.includes('@opentelemetry'));
console.log([...required, 'done'].join('\n'));
