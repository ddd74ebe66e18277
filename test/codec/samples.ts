// An object of each kind in the protobuf table, rich in what the two encodings write differently.
import * as k from 'kinform';

const TIME = '1969-07-20T20:17:40Z';
const MICRO_TIME = '2026-02-28T23:59:59.000120Z';
const labels = { app: 'sample', '10': 'ten', '9': '', 'example.com/tier': 'web' };
const selector = { matchLabels: { app: 'sample' } };

const podSpec = {
  automountServiceAccountToken: false,
  terminationGracePeriodSeconds: 0,
  nodeSelector: { disk: 'ssd' },
  securityContext: { runAsUser: 0, supplementalGroups: [0, 1, 2147483647] },
  tolerations: [{ operator: 'Exists' }, { key: 'k', operator: 'Exists', effect: 'NoExecute', tolerationSeconds: -5 }],
  affinity: {
    podAntiAffinity: { requiredDuringSchedulingIgnoredDuringExecution: [{ labelSelector: {}, topologyKey: 'z' }] },
  },
  volumes: [
    { name: 'empty', emptyDir: {} },
    { name: 'sized', emptyDir: { sizeLimit: '1.5Gi' } },
    { name: 'none', projected: {} },
    { name: 'map', configMap: { name: 'map', optional: false, defaultMode: 0 } },
    {
      name: 'fields',
      downwardAPI: { items: [{ path: 'cpu', resourceFieldRef: { containerName: 'app', resource: 'limits.cpu' } }] },
    },
  ],
  containers: [
    {
      name: 'app',
      image: 'example.invalid/app:1',
      args: ['', 'é 日本 🚀', 'x'.repeat(300)],
      env: [
        { name: 'EMPTY', value: '' },
        { name: 'KEY', valueFrom: { secretKeyRef: { name: 's', key: 'k' } } },
      ],
      ports: [{ name: 'http', containerPort: 80 }],
      resources: { requests: { cpu: '0', memory: '1e3' }, limits: { cpu: '1500m', memory: '1024Mi' } },
      livenessProbe: { httpGet: { port: 'http' } },
      readinessProbe: { tcpSocket: { port: 80 } },
      startupProbe: { grpc: { port: 81 } },
      lifecycle: { preStop: { sleep: { seconds: 0 } } },
    },
  ],
};
const template = { metadata: { labels }, spec: podSpec };
const jobSpec = {
  suspend: true,
  backoffLimit: 0,
  podFailurePolicy: { rules: [{ action: 'Ignore', onExitCodes: { operator: 'In', values: [-1, 42] } }] },
  template: { spec: { ...podSpec, restartPolicy: 'Never' } },
};
const condition = { type: 'example.com/Ok', status: 'True', lastTransitionTime: TIME };

export interface Sample {
  resource: k.Resource;
  /** Each becomes one object, with `status` written through the subresource. */
  bodies: Record<string, unknown>[];
}

const sample = (resource: k.Resource, ...bodies: Sample['bodies']): Sample => ({ resource, bodies });

export const samplesIn = (namespace: string): Sample[] => [
  sample(
    k.Pod,
    {
      spec: podSpec,
      status: {
        startTime: TIME,
        conditions: [condition],
        containerStatuses: [
          {
            name: 'app',
            image: '',
            imageID: '',
            ready: false,
            restartCount: 0,
            started: false,
            state: { terminated: { exitCode: -1 } },
          },
        ],
      },
    },
    { spec: { containers: [{ name: 'app', image: 'app' }] } },
  ),
  sample(
    k.ConfigMap,
    {},
    {
      immutable: false,
      data: JSON.parse('{"__proto__":"p","constructor":"","k":"\\u0000\\n<é>"}'),
      binaryData: { b: '/wD+', e: '' },
    },
  ),
  sample(k.Secret, {}, { data: { empty: '', nothing: null, bytes: 'AAECA/8=' }, stringData: { text: 'ü' } }),
  sample(
    k.Service,
    { spec: { clusterIP: 'None' } },
    {
      spec: {
        ports: [
          { name: 'a', port: 80, targetPort: 'http' },
          { name: 'b', port: 81 },
        ],
        sessionAffinity: 'ClientIP',
      },
    },
  ),
  sample(k.Endpoints, {}, { subsets: [{ addresses: [{ ip: '10.0.0.1' }], ports: [{ port: 80 }] }] }),
  sample(
    k.EndpointSlice,
    { addressType: 'IPv4' },
    { addressType: 'IPv4', endpoints: [], ports: [] },
    {
      addressType: 'IPv4',
      endpoints: [{ addresses: ['10.0.0.1'], conditions: { ready: false } }],
      ports: [{ name: '' }],
    },
  ),
  sample(k.Event, { involvedObject: { namespace } }, { involvedObject: { namespace }, count: 3, firstTimestamp: TIME }),
  sample(k.EventsV1Event, {
    eventTime: MICRO_TIME,
    regarding: { namespace },
    series: { count: 2, lastObservedTime: MICRO_TIME },
    ...{ type: 'Normal', reason: 'r', action: 'a', reportingController: 'example.com/c', reportingInstance: 'i' },
  }),
  sample(
    k.Lease,
    {},
    {
      spec: {
        holderIdentity: '',
        leaseTransitions: 0,
        renewTime: MICRO_TIME,
        acquireTime: '9999-12-31T23:59:59.999999Z',
      },
    },
  ),
  sample(k.ServiceAccount, {}, { automountServiceAccountToken: false, imagePullSecrets: [{ name: 'pull' }] }),
  sample(k.Namespace, {}),
  sample(k.Node, {
    spec: { unschedulable: true, taints: [{ key: 'k', effect: 'NoSchedule', timeAdded: TIME }] },
    status: {
      capacity: { cpu: '0.5', memory: '16Gi' },
      conditions: [condition],
      images: [{ sizeBytes: 2 ** 53 - 1 }, { names: ['a'] }],
    },
  }),
  sample(k.PersistentVolume, {
    spec: {
      storageClassName: 'codec',
      capacity: { storage: '1Ti' },
      accessModes: ['ReadWriteOnce'],
      csi: { driver: 'example.com', volumeHandle: 'h' },
    },
  }),
  sample(k.PersistentVolumeClaim, {
    spec: { storageClassName: '', accessModes: ['ReadWriteOnce'], resources: { requests: { storage: '1G' } } },
  }),
  sample(k.VolumeAttachment, {
    spec: { attacher: 'example.com', nodeName: 'codec-sample', source: { persistentVolumeName: 'pv' } },
    status: { attached: false, attachError: { message: 'no', time: TIME } },
  }),
  sample(k.StorageClass, { provisioner: 'example.com/p', allowVolumeExpansion: false, parameters: { a: '' } }),
  sample(k.Deployment, {
    spec: { replicas: 0, selector, template, strategy: { rollingUpdate: { maxSurge: '25%', maxUnavailable: 0 } } },
  }),
  sample(k.ReplicaSet, {
    spec: {
      replicas: 0,
      selector: { matchExpressions: [{ key: '10', operator: 'Exists' }] },
      template: { ...template, metadata: { labels: { 10: 'x' } } },
    },
  }),
  sample(k.StatefulSet, {
    spec: {
      replicas: 0,
      selector,
      template,
      volumeClaimTemplates: [
        {
          metadata: { name: 'data' },
          spec: { accessModes: ['ReadWriteOnce'], resources: { requests: { storage: '1Gi' } } },
        },
      ],
    },
  }),
  sample(k.DaemonSet, { spec: { selector, template } }),
  sample(k.ControllerRevision, { revision: 0, data: { spec: { list: [1, null, 'é'] } } }),
  sample(k.Job, { spec: jobSpec }),
  sample(k.CronJob, { spec: { schedule: '@daily', jobTemplate: { spec: jobSpec } } }),
  sample(k.PodDisruptionBudget, { spec: { minAvailable: 0 } }, { spec: { maxUnavailable: '10%', selector } }),
  sample(k.Ingress, {
    spec: {
      rules: [
        { host: 'example.com' },
        {
          http: {
            paths: [{ path: '/', pathType: 'Prefix', backend: { service: { name: 's', port: { number: 80 } } } }],
          },
        },
      ],
    },
  }),
  sample(
    k.NetworkPolicy,
    { spec: {} },
    { spec: { ingress: [{}, { from: [{ namespaceSelector: {} }], ports: [{ port: 'http' }] }] } },
  ),
];
