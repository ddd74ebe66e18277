// Gives the same --for to the real kubectl and to our parser, and compares their verdicts on one stored object.
import fc from 'fast-check';
import { resource } from 'kinform';
import { expect, test } from 'vitest';
import { isReached, parseGoal } from '../../src/cli/wait/goal.ts';
import { evaluate } from '../../src/cli/wait/jsonpath.ts';
import { parsePath } from '../../src/cli/wait/jsonpath-parser.ts';
import { freshNamespace, sharedPlane } from '../support/plane.ts';
import { Spawned } from '../support/process.ts';

const plane = await sharedPlane();
const kube = await plane.connect();
const namespace = await freshNamespace(kube);
const group = `${namespace}.example.com`;
const names = { kind: 'Sample', plural: 'samples' };
const schema = { openAPIV3Schema: { type: 'object', 'x-kubernetes-preserve-unknown-fields': true } };
await plane.installCrd({
  metadata: { name: `samples.${group}` },
  spec: { group, names, scope: 'Namespaced', versions: [{ name: 'v1', served: true, storage: true, schema }] },
});
const sample = await kube.create(resource({ group, version: 'v1', ...names, namespaced: true }), {
  metadata: { namespace, name: 'one', labels: { 'app.kubernetes.io/name': 'web' } },
  status: {
    phase: 'Running',
    count: 3,
    zero: 0,
    ratio: 0.5,
    tiny: 0.00001,
    on: true,
    off: false,
    blank: '',
    padded: ' two words ',
    pair: 'a=b',
    é: 'ü',
    nothing: null,
    none: [],
    empty: {},
    only: { leaf: 'x' },
    words: ['a', 'b', 'c'],
    grid: [[1, 2], [3]],
    items: [
      { type: 'Ready', status: 'True', n: 1, max: 1, ok: true, tags: ['p'] },
      { type: 'Synced', status: 'False', n: 2, max: 5, ok: false, why: 'a b' },
      { type: 'a)b', status: 'Unknown', n: 10, max: 5, ok: false },
    ],
  },
});

function kubectl(verb, ...args) {
  const line = [verb, `samples.${group}/one`, '-n', namespace, '--cache-dir', `${plane.kubeconfig}.cache`, ...args];
  return new Spawned(plane.binaries.kubectl, line, { kubeconfig: plane.kubeconfig }).exited;
}

async function theirs(text) {
  const { code, stderr } = await kubectl('wait', `--for=jsonpath=${text}`, '--timeout=0');
  return code === 0 ? 'met' : stderr.includes('condition not met') ? 'unmet' : 'error';
}

function ours(text) {
  try {
    return isReached(parseGoal(`jsonpath=${text}`), sample, undefined) ? 'met' : 'unmet';
  } catch (error) {
    // A TypeError would be a crash, not a refusal.
    expect(error.name).toMatch(/^(InvalidArgument|Kinform)Error$/);
    return 'error';
  }
}

const rows = (text: string) => text.trim().split(/\s*\n\s*/);

const AGREED = {
  met: rows(String.raw`
    {.status.phase}=Running
    .status.phase=Running
    status.phase='Running'
    {status.phase}="Running"
    {.status.count}=3
    {.status.zero}
    {.status.ratio}=0.5
    {.status.tiny}=1e-05
    {.status.off}=false
    {.status.blank}
    {.status.padded}=two words
    {.status.é}=ü
    {.status.nothing}
    {.status.nothing}=<nil>
    {.status.none}
    {.status.empty}
    {.metadata.labels.app\.kubernetes\.io/name}=web
    {.metadata.labels['app\.kubernetes\.io/name']}=web
    {.status['phase']}=Running
    {.status.only.*}=x
    {..leaf}=x
    {.status.words[-1]}=c
    {.status.words[1:2]}=b
    {.status.grid[0][1]}=2
    {.status.items[*].why}=a b
    {.status.items[?(@.type=="Ready")].status}=True
    {.status.items[?(@.type == 'Synced')].n}=2
    {.status.items[?(@.n>2)].n}=10
    {.status.items[?(@.n<@.max)].type}=Synced
    {.status.items[?(@.ok==true)].type}=Ready
    {.status.items[?(@.why)].type}=Synced
    {.status.items[?(@.type=="a)b")].n}=10`),
  unmet: rows(`
    {.status.phase}=running
    {.status.count}=3.0
    {.status.ratio}=0.6
    {.status.on}=True
    {.status.nothing}=null
    {.status.missing}
    {.status.phase.deeper}
    {.status.constructor}
    {.status.words.length}
    {.metadata.labels['app.kubernetes.io/name']}
    {.status.none[*]}
    {.status.items[?(@.type=="Absent")].status}=True`),
  error: rows(`
    {.status.phase}=
    {.status.phase
    {.status. phase}
    {.status.words[}
    {.status.phase}{.status.count}
    {.status.words}=a
    {.status.only}=x
    {.status.words[*]}
    {.status.words[0,1]}=a
    {.status.phase[0]}
    {.status["phase"]}
    {.status.words[::0]}
    {.status.items[?(@.n=="1")]}
    {.status.items[?(@.type=~"R")]}
    {.status.items[?(@.n>1 && @.n<3)].n}=2`),
};

/** Each is listed in docs/cli.md. */
const DIFFERENT = [
  ['{$.status.phase}', 'unmet', 'met'],
  ['{.status.tiny}=0.00001', 'unmet', 'met'],
  ['{.status.only.leaf.*}', 'met', 'unmet'],
  ['{.status.words[3]}', 'error', 'unmet'],
  ['{.status.pair}=a=b', 'error', 'met'],
  ['{.status.items[?(@.n>=10)].n}=10', 'error', 'met'],
  ['{.status.items[?(@.status!="True")].why}', 'error', 'met'],
  ['{.status.items[?(@.n>2.5)].n}=10', 'error', 'met'],
];

test.concurrent.for(Object.entries(AGREED).flatMap(([verdict, texts]) => texts.map((text) => [text, verdict])))(
  '%s is %s for both',
  async ([text, verdict], t) => {
    t.expect({ kubectl: await theirs(text), kinform: ours(text) }).toEqual({ kubectl: verdict, kinform: verdict });
  },
);

test.concurrent.for(DIFFERENT)('%s is %s for kubectl, and %s for us', async ([text, ...verdicts], t) => {
  t.expect([await theirs(text), ours(text)]).toEqual(verdicts);
});

test('random paths lead to the values that kubectl finds', async () => {
  const pick = (text: string) => fc.constantFrom(...text.split(' '));
  const join = (...parts: fc.Arbitrary<string>[]) => fc.tuple(...parts).map((texts) => texts.join(''));
  const slice = pick('[0] [-1] [-2] [*] [:] [1:] [:1] [-2:] [:-1] [0:2] [::2] [1::2] [0,1] [1,0:1]');
  const operator = pick('== != < <= > >=');
  const comparison = fc.oneof(
    join(pick('@.n @.max 2'), operator, pick('1 2 5 -1 @.max @.n')),
    join(pick('@.type @.status @.why'), operator, pick(`"Ready" 'False' "a" "" @.type`)),
    pick('@.why @.tags @.missing @.ok @.ok==true @.ok!=false @.tags[0]=="p"'),
  );
  const filter = comparison.map((text) => `[?(${text})]`);
  const field = pick(".type .n .why .tags .tags[0] .missing .* ..n ['n'] ['type','n']");
  const path = fc.oneof(
    join(pick('.status.words .status.grid ..words'), slice),
    join(pick(".status.items ['status'].items"), fc.oneof(slice, filter), field),
    join(pick('.status.items ..items'), filter, field),
    join(pick('.status.only .status.empty .status.grid .status.items'), pick('.* ..n ..leaf ..tags[0]')),
  );
  const paths = fc.sample(path, { seed: 1, numRuns: 600 });
  // One process prints them all. Go visits a map in no set order, so the values are compared sorted.
  const template = paths.map((text) => `{range ${text}}{@}{"\\t"}{end}{"\\n"}`).join('');
  const { stdout, stderr } = await kubectl('get', '-o', `jsonpath=${template}`);
  expect(stderr.slice(0, 300)).toBe('');
  const found = stdout.split('\n').map((line) => line.split('\t').slice(0, -1).sort());
  const show = (value) => (typeof value === 'string' ? value : JSON.stringify(value));
  expect(
    Object.fromEntries(paths.map((text) => [text, evaluate(parsePath(text).path, sample).map(show).sort()])),
  ).toEqual(Object.fromEntries(paths.map((text, at) => [text, found[at]])));
  expect(found.filter((values) => values.length > 0).length).toBeGreaterThan(300);
});
