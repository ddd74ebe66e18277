// Has the test kit download and unpack the archive that it is given, from a release index on loopback.
import assert from 'node:assert/strict';
import { createHash } from 'node:crypto';
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { findBinaries } from 'kinform/testing';

const archive = readFileSync(process.argv[2]);
const name = `envtest-v1.34.0-${process.platform}-${process.arch === 'x64' ? 'amd64' : process.arch}.tar.gz`;
const hash = createHash('sha512').update(archive).digest('hex');
const index = JSON.stringify({ releases: { 'v1.34.0': { [name]: { hash, selfLink: name } } } });
const server = createServer(({ url }, response) => response.end(url === `/${name}` ? archive : index));
await once(server.listen(0, '127.0.0.1'), 'listening');

process.env = { KINFORM_CACHE_DIR: 'cache', KINFORM_ENVTEST_INDEX: `http://127.0.0.1:${server.address().port}/index` };
assert.equal((await findBinaries()).version, '1.34.0');
server.close().closeAllConnections();
