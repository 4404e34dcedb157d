# docs/guides/kubernetes.md has the steps to install this chart, with examples.

image:
  # Required. No image is published: build the Containerfile, and push it to your own registry.
  repository: ""
  # The default is the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
  pullSecrets: []

# The text of kastellan.toml. Leave out listen, data_dir, database and api.tls, because the chart sets them.
# This text goes into a ConfigMap, so do not put secrets in it.
# Refer to a secret as { file = "/etc/kastellan/secrets/SECRET/KEY" } or { env = "NAME" }.
config: ""

# More files to put beside the config, such as a client.properties, included configs or plans.
# Each key is a file name, and its value is the file's text. These also go into the ConfigMap.
files: {}

# The names of Secrets to mount. Each one appears as the folder /etc/kastellan/secrets/SECRET.
secrets: []

tokens:
  # The name of a Secret that holds the API tokens. Each key is a token's name, and its value is the token.
  secretName: ""
  # The role of each token: viewer, operator or admin. For example, {oncall: admin, prometheus: viewer}.
  # If a token needs grants, or should be limited to some jobs or clusters, declare it in `config` instead.
  roles: {}

tls:
  # The name of a Secret with tls.crt and tls.key. Without one, tokens cross the network in clear text.
  secretName: ""

database:
  # The name of a Secret with the URL of a PostgreSQL database. Without one, a single server uses SQLite on a volume.
  secretName: ""
  # The key in that Secret that holds the URL.
  key: url

# The number of servers. The default is 1 with SQLite, and 2 with PostgreSQL.
replicas: null

# The volume for SQLite. It is not used with PostgreSQL. The claim stays when you uninstall the release.
persistence:
  size: 5Gi
  # Choose block storage. SQLite is not safe on NFS.
  storageClassName: ""
  existingClaim: ""

# Set this to "[::]" on a Kubernetes cluster that uses IPv6.
listenAddress: 0.0.0.0

service:
  type: ClusterIP
  port: 7717
  annotations: {}

serviceMonitor:
  enabled: false
  # The name of the token that Prometheus logs in with. Give it the role viewer in tokens.roles.
  token: prometheus
  interval: 30s
  labels: {}
  # By default, Prometheus trusts ca.crt in the Secret tls.secretName, and expects a certificate for
  # NAME.NAMESPACE.svc, where NAME is the name of the Service.
  tlsConfig: {}

serviceAccount:
  create: true
  name: ""
  annotations: {}

# These are added to the server's container and pod, in Kubernetes' own format.
env: []
envFrom: []
extraArgs: []
extraVolumeMounts: []
extraVolumes: []

# One step of a policy may use up to 512 MiB. A large Kafka cluster needs more memory: see docs/performance.md.
resources:
  requests: {cpu: 100m, memory: 512Mi}

# On OpenShift, set fsGroup to null, because OpenShift chooses the group itself.
podSecurityContext:
  runAsNonRoot: true
  fsGroup: 10001
  fsGroupChangePolicy: OnRootMismatch
  seccompProfile: {type: RuntimeDefault}

securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}

# Before it stops, a server finishes the requests to Kafka that are under way.
terminationGracePeriodSeconds: 90

# The name of the Service, and the prefix of all other names. The default is made from the release's name
# and "kastellan".
fullnameOverride: ""
podAnnotations: {}
podLabels: {}
priorityClassName: ""
nodeSelector: {}
tolerations: []
# By default, the pods prefer to run on different nodes.
affinity: {}
