import { type Document, LineCounter, parseAllDocuments, Schema, type Tags, visit } from 'yaml';
import { ConfigError, LimitError } from '../../core/errors.ts';

const BOOLEAN = 'tag:yaml.org,2002:bool';
const MAX_ALIAS_USES = 10_000;

/** kubectl reads `yes` and `off` as YAML 1.1 does, but leaves dates and `12:30` as text, as 1.2 does. */
function kubectlTags(core: Tags): Tags {
  return [...new Schema({ schema: 'yaml-1.1' }).tags.filter(({ tag }) => tag === BOOLEAN), ...core];
}

/**
 * The values of the YAML or JSON documents in `text`, each checked only when it is reached.
 * The parser's messages quote the source, which may hold secrets, so only a code and a position are passed on.
 */
export function* parseDocuments(text: string, subject: string, maxAliases?: number): Generator<unknown> {
  const lineCounter = new LineCounter();
  // To YAML, and so to kubectl, a lone CR is a line break. This parser does not take it for one.
  const source = text.replace(/\r\n?/g, '\n');
  const documents = parseAllDocuments(source, {
    customTags: kubectlTags,
    lineCounter,
    logLevel: 'silent',
    merge: true,
    prettyErrors: false,
    schema: 'core',
    uniqueKeys: false,
  });
  for (const document of documents) {
    const [error] = document.errors;
    if (error) {
      const { line, col } = lineCounter.linePos(error.pos[0]);
      const problem =
        pastingMistake(source.split('\n', line).at(-1) ?? '') ??
        PROBLEMS[error.code] ??
        error.code.toLowerCase().replaceAll('_', ' ');
      throw new ConfigError(`${subject} is not valid YAML or JSON: ${problem} at line ${line}, column ${col}`);
    }
    if (maxAliases !== undefined) checkAliases(document, subject, maxAliases);
    yield toValue(document, subject);
  }
}

/** What text copied from a web page or a chat brings along. The parser's name for either would mislead. */
function pastingMistake(line: string): string | undefined {
  if (line.startsWith('```')) return 'a Markdown code fence';
  return /(^ *|[:-])\u00a0/.test(line) ? 'a no-break space in place of a space' : undefined;
}

const PROBLEMS: Readonly<Record<string, string>> = {
  BAD_DQ_ESCAPE: 'a bad escape in double quotes (double each backslash)',
  BAD_INDENT: 'bad indentation or an unclosed bracket',
  BLOCK_AS_IMPLICIT_KEY: 'bad indentation or an unquoted ": "',
  MISSING_CHAR: 'a missing quote, colon, comma or dash',
  MULTILINE_IMPLICIT_KEY: 'a key without a colon, or a wrapped line',
  RESOURCE_EXHAUSTION: 'nesting that is too deep',
  TAB_AS_INDENT: 'a tab as indentation',
};

/** The parser searches all anchors for each alias, so the time to resolve them grows with the square of their number. */
function checkAliases(document: Document, subject: string, limit: number): void {
  let count = 0;
  visit(document, {
    Alias: (): void => {
      if (++count > limit) throw new LimitError(`${subject} has more than the limit of ${limit} YAML aliases`);
    },
  });
}

function toValue(document: Document, subject: string): unknown {
  try {
    return document.toJS({ maxAliasCount: MAX_ALIAS_USES });
  } catch {
    throw new ConfigError(
      `${subject} is not valid YAML: an alias has no anchor, merges what is not a mapping, or expands over ${MAX_ALIAS_USES} times`,
    );
  }
}
