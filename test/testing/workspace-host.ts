// Holds a workspace with one child in it, and ends as its stdin says.
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { Workspace } from '../../src/testing/workspace.ts';

const workspace = new Workspace(join(tmpdir(), 'kinform-test-'));
workspace.spawn('sleep', ['600'], { stdio: 'ignore' });
console.log(workspace.dir);
process.stdin.on('data', (text) => {
  if (String(text) === 'exit') process.exit(7);
  throw new Error('a bug in the host');
});
