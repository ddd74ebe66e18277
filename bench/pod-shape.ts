// A typical Deployment replica: two containers, 13 variables, probes, a token volume and a kubelet's status.
// Whatever differs between workloads or pods is a blank, which stencil.ts fills in.
import type { Draft, Patch, Pod } from '../src/index.ts';

/** Fixed-width text that occurs nowhere else in the pod. */
const blank = (name: string, width: number): string => `q${name}`.padEnd(width, 'q');
const SETTINGS = [...'01234567'];

export const BLANKS = {
  team: 'team-zz',
  app: blank('app', 6),
  templateHash: blank('hash', 10),
  checksum: blank('sum', 64),
  owner: blank('owner', 36),
  digest: blank('digest', 64),
  settingNames: SETTINGS.map((index) => blank(`name${index}`, 6)),
  settingValues: SETTINGS.map((index) => blank(`value${index}`, 20)),
  row: blank('row', 8),
  column: blank('col', 8),
  suffix: blank('pod', 7),
  volume: blank('vol', 5),
  node: 'node-zzz',
  hostIP: '10.0.251.251',
  podIP: '10.252.252.252',
  appContainer: blank('first', 64),
  proxyContainer: blank('second', 64),
  scheduled: '2020-01-01T00:00:01Z',
  started: '2020-01-01T00:00:02Z',
  ready: '2020-01-01T00:00:03Z',
};

const app = `svc-${BLANKS.app}`;
const replicaSet = `${app}-${BLANKS.templateHash}`;
const volume = `kube-api-access-${BLANKS.volume}`;
const repositoryOf = (name: string): string => `registry.example.com/${BLANKS.team}/${name}`;

function container(name: string, port: number, settings: number): NonNullable<Pod['spec']>['containers'][number] {
  return {
    name,
    image: `${repositoryOf(name)}:1.0.1`,
    env: [
      ...BLANKS.settingNames
        .slice(0, settings)
        .map((id, at) => ({ name: `SETTING_${id}`, value: BLANKS.settingValues[at] })),
      { name: 'POD_IP', valueFrom: { fieldRef: { fieldPath: 'status.podIP' } } },
    ],
    ports: [{ name: `http${port % 10}`, containerPort: port }],
    readinessProbe: { httpGet: { path: '/ready', port }, periodSeconds: 5 },
    resources: { limits: { memory: '1Gi' }, requests: { cpu: '250m', memory: '256Mi' } },
    securityContext: { allowPrivilegeEscalation: false, runAsNonRoot: true },
    volumeMounts: [{ name: volume, mountPath: '/var/run/secrets/kubernetes.io/serviceaccount', readOnly: true }],
  };
}

export const POD: Draft<Pod> = {
  metadata: {
    namespace: BLANKS.team,
    name: `${replicaSet}-${BLANKS.suffix}`,
    generateName: `${replicaSet}-`,
    labels: { app, 'pod-template-hash': BLANKS.templateHash, team: BLANKS.team, tier: 'web' },
    annotations: { 'checksum/config': BLANKS.checksum, 'prometheus.io/scrape': 'true' },
    ownerReferences: [
      {
        apiVersion: 'apps/v1',
        kind: 'ReplicaSet',
        name: replicaSet,
        uid: BLANKS.owner,
        controller: true,
        blockOwnerDeletion: true,
      },
    ],
  },
  spec: {
    nodeName: BLANKS.node,
    serviceAccountName: 'default',
    containers: [container(app, 8080, 8), container('proxy', 8081, 3)],
    volumes: [
      {
        name: volume,
        projected: {
          sources: [
            { serviceAccountToken: { expirationSeconds: 3607, path: 'token' } },
            { configMap: { name: 'kube-root-ca.crt', items: [{ key: 'ca.crt', path: 'ca.crt' }] } },
            { downwardAPI: { items: [{ path: 'namespace', fieldRef: { fieldPath: 'metadata.namespace' } }] } },
          ],
        },
      },
    ],
  },
};

/** More labels, for the rows on selectors: one that all pods have, one of the workload's own, and its place in a grid. */
export const GRID_LABELS = { component: 'web', instance: app, row: BLANKS.row, column: BLANKS.column };

export const POD_STATUS: Patch<Pod>['status'] = {
  phase: 'Running',
  hostIP: BLANKS.hostIP,
  podIP: BLANKS.podIP,
  podIPs: [{ ip: BLANKS.podIP }],
  startTime: BLANKS.scheduled,
  conditions: Object.entries({
    PodReadyToStartContainers: BLANKS.started,
    Initialized: BLANKS.scheduled,
    Ready: BLANKS.ready,
    ContainersReady: BLANKS.ready,
    PodScheduled: BLANKS.scheduled,
  }).map(([type, lastTransitionTime]) => ({ type, status: 'True', lastTransitionTime })),
  containerStatuses: Object.entries({ [app]: BLANKS.appContainer, proxy: BLANKS.proxyContainer }).map(([name, id]) => ({
    name,
    containerID: `containerd://${id}`,
    image: `${repositoryOf(name)}:1.0.1`,
    imageID: `${repositoryOf(name)}@sha256:${BLANKS.digest}`,
    ready: true,
    started: true,
    restartCount: 0,
    state: { running: { startedAt: BLANKS.started } },
  })),
};
