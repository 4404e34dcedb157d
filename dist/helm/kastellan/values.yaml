# docs/guides/kubernetes.md has examples.

image:
  # Required. No image is published: build the Containerfile, and push it to your own registry.
  repository: ""
  # By default, the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
  pullSecrets: []

# The text of kastellan.toml, without listen, data_dir, database and api.tls, which the chart sets. It is kept in a
# ConfigMap, so write each secret as { file = "/etc/kastellan/secrets/SECRET/KEY" } or { env = "NAME" }.
config: ""

# More files beside the config, by name: a client.properties, included configs, plans.
files: {}

# Secrets to mount, each as /etc/kastellan/secrets/SECRET.
secrets: []

tokens:
  # A Secret with a key for each token.
  secretName: ""
  # The role of each key: viewer, operator or admin. Write a token with grants or limits in config.
  roles: {}

tls:
  # A Secret with tls.crt and tls.key. Without one, tokens cross the network in clear text.
  secretName: ""

database:
  # A Secret with the URL of a PostgreSQL database. Without one, a single server keeps SQLite on a volume.
  secretName: ""
  key: url

# By default, 1 on a volume and 2 on PostgreSQL.
replicas: null

# Not used on PostgreSQL. The claim stays when the release is uninstalled.
persistence:
  size: 5Gi
  # SQLite needs a block device, and not NFS.
  storageClassName: ""
  existingClaim: ""

# "[::]" on a cluster with IPv6.
listenAddress: 0.0.0.0

service:
  type: ClusterIP
  port: 7717
  annotations: {}

serviceMonitor:
  enabled: false
  # The key of tokens.secretName that Prometheus logs in with. It needs a role in tokens.roles.
  token: prometheus
  interval: 30s
  labels: {}
  # By default, it trusts ca.crt of tls.secretName, and expects the name NAME.NAMESPACE.svc.
  tlsConfig: {}

serviceAccount:
  create: true
  name: ""
  annotations: {}

# For the server's container, as Kubernetes takes them.
env: []
envFrom: []
extraArgs: []
extraVolumeMounts: []
extraVolumes: []

# A policy's step may take 512 MiB, and a large cluster needs more: see docs/performance.md.
resources:
  requests: {cpu: 100m, memory: 512Mi}

# On OpenShift, which chooses the group, set fsGroup to null.
podSecurityContext:
  runAsNonRoot: true
  fsGroup: 10001
  fsGroupChangePolicy: OnRootMismatch
  seccompProfile: {type: RuntimeDefault}

securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}

# A server that is told to stop lets the actions under way finish.
terminationGracePeriodSeconds: 90

# The Service's name, and the start of all others. By default, the release's name and "kastellan".
fullnameOverride: ""
podAnnotations: {}
podLabels: {}
priorityClassName: ""
nodeSelector: {}
tolerations: []
# By default, the servers prefer different nodes.
affinity: {}
