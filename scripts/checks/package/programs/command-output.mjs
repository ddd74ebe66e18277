// Draws as `kinform watch` does on a terminal, and logs the result as `kinform protect` does.
import { PassThrough } from 'node:stream';
import { jsonLogger } from './node_modules/kinform/dist/cli/protect/logger.js';
import { createLogUpdate } from './node_modules/kinform/dist/vendor/log-update.js';
import stringWidth from './node_modules/kinform/dist/vendor/string-width.js';

const screen = new PassThrough();
createLogUpdate(screen, { showCursor: true })(`width ${stringWidth('日本')}`);
jsonLogger('info', process.stdout.fd).info(/width \d+/.exec(screen.read())?.[0]);
