// Reads the tutorial's code blocks as the steps that a reader takes.
import assert from 'node:assert/strict';

/** Replaces `before`, which must occur once in the file, with `after`. */
export interface Edit {
  readonly path: string;
  readonly before: string;
  readonly after: string;
}

export type Step = { readonly commands: string; readonly output: string | undefined } | { readonly edits: Edit[] };

/** A `sh` block holds commands, a `text` block after one holds their output, and a `diff` block holds edits. */
export function stepsOf(page: string): Step[] {
  const blocks = [...page.matchAll(/^```(\w*)\n(.*?)^```/gms)].map(([, language, text = '']) => ({ language, text }));
  return blocks.flatMap(({ language, text }, index): Step[] => {
    if (language === 'diff') return [{ edits: editsOf(text) }];
    if (language === 'text' && blocks[index - 1]?.language === 'sh') return [];
    assert.equal(language, 'sh', `the check cannot follow this block:\n${text}`);
    const next = blocks[index + 1];
    return [{ commands: text, output: next?.language === 'text' ? next.text : undefined }];
  });
}

/** The page's diffs have no line numbers: `--- PATH` starts a file, and `@@` parts its hunks. */
function editsOf(diff: string): Edit[] {
  const files = diff.split(/^--- /m).slice(1);
  return files.flatMap((file) => {
    const [path = '', ...hunks] = file.replace('\n', '\n@@\n').split(/\n@@\n/);
    return hunks.map((hunk) => {
      const side = (sign: string): string =>
        hunk
          .split('\n')
          .filter((line) => line.startsWith(' ') || line.startsWith(sign))
          .map((line) => `${line.slice(1)}\n`)
          .join('');
      return { path, before: side('-'), after: side('+') };
    });
  });
}

/** Each line that the page shows must start a line of the real output, in order. `…` stands for any text. */
export function outputPattern(shown: string): RegExp {
  const lines = shown.trimEnd().split('\n');
  const escaped = lines.map((line) => line.replace(/[.*+?^${}()|[\]\\]/g, '\\$&').replaceAll('…', '.*'));
  return new RegExp(`^${escaped.join('.*\\n')}`, 'm');
}
