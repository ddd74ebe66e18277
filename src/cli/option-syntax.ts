import { Command, type Option, type ParseOptionsResult } from 'commander';

/** A command that, like its subcommands, also takes kubectl's `-n=shop` and `--show-labels=true`. */
export class KubectlStyleCommand extends Command {
  override createCommand(name?: string): Command {
    return new KubectlStyleCommand(name);
  }

  override parseOptions(words: string[]): ParseOptionsResult {
    return super.parseOptions(respelled(words, this.options));
  }
}

const TRUE = /^(1|t|true)$/i;
const FALSE = /^(0|f|false)$/i;

/** The words as commander spells them. An option's value, and all that follows `--`, stay as they are. */
function respelled(words: readonly string[], options: readonly Option[]): string[] {
  const optionOf = (flag: string): Option | undefined =>
    options.find(({ short, long }) => flag === short || flag === long);
  const result: string[] = [];
  for (let at = 0; at < words.length; at++) {
    const word = words[at] as string;
    if (word === '--') return [...result, ...words.slice(at)];
    const [, flag = '', value = ''] = /^(-[^=]+)=(.*)$/s.exec(word) ?? [];
    const option = optionOf(flag);
    if (!option) result.push(word, ...(optionOf(word)?.required ? words.slice(++at, at + 1) : []));
    else if (option.required || option.optional) result.push(`${option.long}=${value}`);
    else if (!FALSE.test(value)) result.push(TRUE.test(value) ? flag : word);
  }
  return result;
}
