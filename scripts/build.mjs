import { execSync } from 'node:child_process';
import { chmodSync, rmSync } from 'node:fs';
import './setup.mjs';

rmSync('dist', { recursive: true, force: true });
execSync('npx tsc -p tsconfig.build.json', { stdio: ['ignore', 2, 2] });
chmodSync('dist/cli/main.js', 0o755);
