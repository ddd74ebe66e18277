import { expect, test } from 'vitest';
import { KubectlStyleCommand } from './option-syntax.ts';

function parse(line: string) {
  const program = new KubectlStyleCommand().exitOverride().configureOutput({ writeErr: () => {} });
  const command = program.command('group').command('run').argument('[words...]');
  for (const flags of ['-n, --namespace <name>', '-l, --selector <text>', '-A, --all', '--no-headers'])
    command.option(flags);
  program.parse(['group', 'run', ...line.split(' ')], { from: 'user' });
  return { ...command.opts(), words: command.args };
}

test.each([
  ['-n=shop -l=a=b', { namespace: 'shop', selector: 'a=b' }],
  ['-nshop -la=b', { namespace: 'shop', selector: 'a=b' }],
  ['-l= pods', { selector: '', words: ['pods'] }],
  ['-A=true --no-headers=true', { all: true, headers: false }],
  ['--all=false --no-headers=false', {}],
  ['-l -n=shop', { selector: '-n=shop' }],
  ['-n =shop', { namespace: '=shop' }],
  ['pods -- sh -n=shop', { words: ['pods', 'sh', '-n=shop'] }],
])('%s', (line, options) => {
  expect(parse(line)).toEqual({ headers: true, words: [], ...options });
});

test('a switch takes no other value', () => {
  expect(() => parse('--all=maybe')).toThrow('--all=maybe');
});
