import { chmod, mkdir, rename } from 'node:fs/promises';
import { basename, join } from 'node:path';
import { parseDocuments } from '../../client/config/documents.ts';
import { ControlPlaneError } from '../errors.ts';
import type { Package } from './cache.ts';
import { downloadFile, downloadText } from './download.ts';
import { checkPair, versionOf } from './inspect.ts';
import { compareVersions, satisfies } from './versions.ts';

const ENVTEST_INDEX = 'https://raw.githubusercontent.com/kubernetes-sigs/controller-tools/HEAD/envtest-releases.yaml';
const KUBERNETES_RELEASES = 'https://dl.k8s.io/release';
const PROGRAMS = /^(etcd|kube-apiserver|kubectl)(\.exe)?$/;

/** Node's names for this machine, where Go's differ. */
const GO_NAMES: Readonly<Record<string, string>> = { win32: 'windows', x64: 'amd64', ppc64: 'ppc64le' };
const OS = GO_NAMES[process.platform] ?? process.platform;
const ARCH = GO_NAMES[process.arch] ?? process.arch;

interface Archive {
  readonly hash: string;
  readonly selfLink: string;
}

interface Index {
  readonly releases?: Readonly<Record<string, Readonly<Record<string, Archive>> | null>>;
}

/** The newest stable release that satisfies `wanted` and is built for this machine. */
function pickArchive(index: Index | null | undefined, wanted: string): Archive {
  const offers = Object.entries(index?.releases ?? {})
    .flatMap(([tag, files]) => {
      const archive = files?.[`envtest-${tag}-${OS}-${ARCH}.tar.gz`];
      return archive?.hash && /^v[\d.]+$/.test(tag) ? { version: tag.slice(1), archive } : [];
    })
    .sort((a, b) => compareVersions(b.version, a.version));
  const offer = offers.find(({ version }) => satisfies(version, wanted));
  if (offer) return offer.archive;
  const known = offers.map(({ version }) => version).join(', ') || 'none';
  throw new ControlPlaneError(`there is no envtest release ${wanted} for ${OS}-${ARCH} (the index lists ${known})`);
}

/** etcd, kube-apiserver and kubectl, as kubernetes-sigs/controller-tools releases them. */
export function envtestPackage(version: string): Package {
  return {
    name: `envtest-${version}`,
    async install(prefix, workspace, context): Promise<void> {
      const indexUrl = urlFrom(context.env, 'KINFORM_ENVTEST_INDEX', ENVTEST_INDEX);
      const [index] = parseDocuments(await downloadText(indexUrl, context), 'the index of envtest releases');
      const { hash, selfLink } = pickArchive(index as Index, version);
      const file = workspace.path('envtest.tar.gz');
      await downloadFile(new URL(selfLink, indexUrl), file, { algorithm: 'sha512', hex: String(hash) }, context);
      const bin = join(prefix, 'bin');
      await mkdir(bin, { recursive: true });
      const { extract } = await import('../../vendor/tar.ts');
      // The programs are in controller-tools/envtest/.
      const filter = (path: string, entry: object): boolean =>
        'type' in entry && entry.type === 'File' && PROGRAMS.test(basename(path));
      await extract({ file, cwd: bin, strip: 2, strict: true, preserveOwner: false, filter });
      await checkPair(bin, context.signal);
    },
  };
}

/** kube-controller-manager, which envtest lacks, from the Kubernetes project's own release. */
export function controllerManagerPackage(version: string): Package {
  return {
    name: `controller-manager-${version}`,
    async install(prefix, workspace, context): Promise<void> {
      if (OS !== 'linux') throw new ControlPlaneError('the Kubernetes project releases it for Linux only');
      const url = urlFrom(context.env, 'KINFORM_KUBERNETES_RELEASES', KUBERNETES_RELEASES);
      url.pathname = `${url.pathname.replace(/\/$/, '')}/v${version}/bin/${OS}/${ARCH}/kube-controller-manager`;
      const hex = (await downloadText(new URL(`${url.pathname}.sha256`, url), context)).trim();
      const file = workspace.path('kube-controller-manager');
      await downloadFile(url, file, { algorithm: 'sha256', hex }, context);
      await chmod(file, 0o755);
      await versionOf(file, context.signal);
      await mkdir(join(prefix, 'bin'), { recursive: true });
      await rename(file, join(prefix, 'bin', basename(file)));
    },
  };
}

function urlFrom(env: NodeJS.ProcessEnv, variable: string, usual: string): URL {
  const text = env[variable] || usual;
  if (!URL.canParse(text)) throw new ControlPlaneError(`${variable} is not a URL`);
  return new URL(text);
}
