// Compares the built package's public surface with the reports in api/. With --update, rewrites them.
import { mkdirSync } from 'node:fs';
import { resolve } from 'node:path';
import { parseArgs } from 'node:util';
import { Extractor, ExtractorConfig, ExtractorLogLevel } from '@microsoft/api-extractor';

const ENTRY_POINTS = { kinform: 'index', protect: 'protect/index', testing: 'testing/index' };
const { update } = parseArgs({ options: { update: { type: 'boolean', default: false } } }).values;
const silent = { default: { logLevel: ExtractorLogLevel.None } };

mkdirSync('api', { recursive: true });
for (const [name, entry] of Object.entries(ENTRY_POINTS)) {
  const config = ExtractorConfig.prepare({
    configObjectFullPath: undefined,
    packageJsonFullPath: resolve('package.json'),
    configObject: {
      projectFolder: resolve(),
      mainEntryPointFilePath: `dist/${entry}.d.ts`,
      newlineKind: 'lf',
      compiler: {
        overrideTsconfig: {
          compilerOptions: { module: 'nodenext', target: 'es2023', types: ['node'], skipLibCheck: true },
          files: [`dist/${entry}.d.ts`],
        },
      },
      apiReport: {
        enabled: true,
        reportFileName: name,
        reportFolder: 'api',
        reportTempFolder: 'temp/api',
        includeForgottenExports: true,
      },
      messages: { extractorMessageReporting: silent, tsdocMessageReporting: silent },
    },
  });
  const { succeeded, apiReportChanged } = Extractor.invoke(config, { localBuild: update });
  if (apiReportChanged && !update) console.error(`api/${name}.api.md is out of date: npm run check:api -- --update`);
  if (!succeeded) process.exitCode = 1;
}
