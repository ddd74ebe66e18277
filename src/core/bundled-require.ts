// Imported first by `kinform` and `kinform/testing`, for its effect alone. `kinform/protect` imports `kinform`.
//
// CommonJS packages, such as yaml and prom-client, `require` Node's own modules. In an ESM bundle, esbuild gives them a
// stand-in that calls the global `require`, and throws "Dynamic require is not supported" because there is none. This
// supplies one. Outside such a bundle it changes nothing: an ES module has no `require`, and that of CommonJS works.
import { createRequire } from 'node:module';

if (typeof require === 'function') {
  try {
    require('node:module');
  } catch {
    // Not `import.meta.url`, which esbuild warns of in a CommonJS bundle. Node's own modules are found from any path.
    globalThis.require = createRequire(process.execPath);
  }
}
