// Decodes the round-trip files of each Kubernetes release, in which every field is set, and compares them with their JSON.
// Usage: tsx scripts/check-protobuf.ts FOLDER, with the folder that generate-protobuf.ts takes.
import assert from 'node:assert/strict';
import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { resource } from '../src/api/resource.ts';
import { contentOf, opened } from '../src/client/codec/protobuf/envelope.ts';
import { protobufShaper } from '../src/client/codec/protobuf/objects.ts';
import { KINDS } from '../src/client/codec/protobuf/table.ts';
import { Relatives } from '../src/client/codec/relatives.ts';

const [folder] = process.argv.slice(2);
if (!folder) throw new Error('usage: check-protobuf.ts FOLDER');

for (const release of readdirSync(folder)) {
  for (const [key, message] of Object.entries(KINDS)) {
    const [, group = '', kind = ''] = /^(?:(.*)\/)?v1 (.*)$/.exec(key) ?? [];
    const file = join(folder, release, 'api/testdata/HEAD', `${group || 'core'}.v1.${kind}`);
    const bytes = readFileSync(`${file}.pb`);
    const type = resource({ group, version: 'v1', kind, plural: `${kind.toLowerCase()}s`, namespaced: true });
    try {
      const decode = protobufShaper(message, type, true, true, new Relatives());
      const object = decode(contentOf(opened({ bytes, start: 0, end: bytes.length })));
      const expected = JSON.parse(readFileSync(`${file}.json`, 'utf8'));
      // A server gives a StatefulSet's claim templates a type, and these files come from no server.
      for (const claim of expected.spec?.volumeClaimTemplates ?? []) {
        Object.assign(claim, { apiVersion: 'v1', kind: 'PersistentVolumeClaim' });
      }
      assert.deepEqual(object, expected);
    } catch (error) {
      console.error(`${release}, ${kind}: ${(error as Error).message}`);
      process.exitCode = 1;
    }
  }
  console.log(`checked ${Object.keys(KINDS).length} kinds of ${release}`);
}
