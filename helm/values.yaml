# One release is one stack, and the release's name is the stack's. PREFIX below is `annal-RELEASE`, or the release's
# name alone if that contains `annal`. The chart references Secrets, and creates only the access log's and the checkpoint key's.

# A shadow reads the shared log into a database of its own. Regardless of other values, it has no gateway, forwarder,
# erasing job, route or alert rules, and its setup job receives no Kafka settings.
shadow: false

image:
  # Build the project's Dockerfile, and push it to your own registry.
  repository: registry.invalid/annal
  # Empty: the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
  pullSecrets: []

kafka:
  # host:port, with commas between brokers.
  brokers: kafka:9093
  topic: annal.entries.v1
  # mtls: each of `secrets` contains user.crt and user.key, as Strimzi writes them.
  # properties: each contains kafka.properties for librdkafka, and any files that it names under /etc/annal/kafka.
  # token: OAUTHBEARER over TLS; each contains `token`, unless `tokenSidecar` is set.
  # plaintext: no TLS and no credentials.
  security: mtls
  # A Secret whose ca.crt is mounted as /etc/annal/kafka-ca/ca.crt. Empty: the image's public roots.
  caSecret: ""
  secrets:
    creator: annal-creator
    gateway: annal-gateway
    forwarder: annal-forwarder
    setup: annal-setup
    prune: annal-prune
    # The retention job reads and writes the erasure topic, as a gateway does. Without a gateway, it runs only if this
    # names another Secret.
    retention: annal-gateway
    # The verify job only reads, and needs the same permissions as a creator.
    verify: annal-creator
  # A container that refreshes a short-lived token in $ANNAL_KAFKA_TOKEN_FILE, with `security` token or properties:
  # `image`, and any of `command`, `args`, `env` and `resources`. It receives ANNAL_PROGRAM, a key of `secrets`.
  tokenSidecar: {}

database:
  # The primary. Empty: PREFIX-db-rw.
  host: ""
  # The host that the queriers read from, such as the standbys' service. Empty: the primary.
  readHost: ""
  port: 5432
  name: annal
  # Alternatives: `disable`, or `require`, which ignores the host name and, without `caSecret`, accepts any certificate.
  sslMode: verify-full
  # A Secret with ca.crt. Empty: the image's public roots.
  caSecret: ""
  # Each Secret contains a role's `username` and `password`. Empty: PREFIX-db-app, PREFIX-db-creator and PREFIX-db-querier.
  secrets:
    owner: ""
    creator: ""
    querier: ""
  # A container that refreshes a short-lived token in $ANNAL_DATABASE_PASSWORD_FILE, instead of each Secret's `password`:
  # `image`, and any of `command`, `args`, `env` and `resources`. It receives PGHOST, PGPORT and PGUSER.
  passwordSidecar: {}

objectStore:
  # Where older entries are stored: s3://bucket/prefix, gs://bucket/prefix or az://container/prefix. Empty: PostgreSQL.
  url: ""
  # The age at which entries move to the object store.
  after: 7d
  # How long the objects of a backup are retained. It must exceed the age of the oldest backup that may be restored.
  grace: 30d
  s3:
    region: ""
    # The URL of a server other than Amazon's, such as https://s3.example.com:9000.
    endpoint: ""
  # The creators' credentials, which must allow reading, listing, writing and deleting.
  writer:
    # A Secret whose keys are the provider's variables, such as AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY.
    secret: ""
    # If set, each program gets a service account with these annotations, such as eks.amazonaws.com/role-arn.
    serviceAccountAnnotations: {}
  # Read-only credentials for the queriers and the verify and seed jobs. Empty: the writer's.
  reader:
    secret: ""
    serviceAccountAnnotations: {}
  # Further variables and egress rules, only for the programs that use the object store.
  env: []
  egress: []

tokens:
  # Only the files in `keys` and `deniedFile` are mounted from this Secret.
  secret: annal-keys
  # `scopes: [read, publish]` restricts a key's tokens to any of read, publish, admin and erase. `readOnly: true` restricts
  # them to read.
  keys:
    - file: public.key
  # A file of revoked token IDs. Empty: none.
  deniedFile: ""

# The key with which this region signs manifests and proofs.
checkpointKey:
  # A Secret with checkpoint.key and checkpoint.pub from `annal keygen`. Empty: the chart generates PREFIX-checkpoint-key.
  # Set it if you render without access to the cluster, as Argo CD does, because each rendering would generate a key.
  secret: ""

tls:
  # A Secret with tls.crt and tls.key, for HTTPS on the queriers and gateways. Empty: HTTP.
  secret: ""

# Records who reads and exports entries. The queriers send the records to a gateway.
accessLog:
  enabled: true
  # For any release without a gateway, such as a shadow: another release's, such as http://annal-east-gateway:8080.
  gatewayUrl: ""
  # A Secret whose key `secret` the queriers and that gateway share. Empty: the chart generates PREFIX-access-log.
  secret: ""
  # The interval over which a token's reads are summed.
  interval: 5m
  # The networks of the proxies whose X-Forwarded-For is trusted. Empty: records have the address of the connection.
  trustedProxies: []

tracing:
  # A collector for OTLP over HTTP, such as http://collector.monitoring:4318. Empty: no traces.
  endpoint: ""

creator:
  replicas: 2
  # Connections that write entries, in each pod.
  writers: 4
  # Replicas in excess of the partition count are idle.
  autoscaling: {enabled: false, minReplicas: 2, maxReplicas: 6, cpuPercent: 70}
  resources:
    requests: {cpu: 500m, memory: 512Mi}
    limits: {memory: 1Gi}
  # Additional environment variables, in the syntax of a container's `env`.
  env: []

querier:
  replicas: 2
  # Maximum concurrent queries in each pod.
  connections: 8
  # The cache of segments in each pod. Request about 100 MiB more memory than this.
  cacheMiB: 256
  # The lag at which /freshz fails.
  lagThreshold: 10s
  # The public URL of the API, for links in responses. Empty: the request's host.
  publicUrl: ""
  # Origins that may call the API from a browser, or frame the viewer, such as https://app.example.com.
  allowedOrigins: []
  autoscaling: {enabled: false, minReplicas: 2, maxReplicas: 6, cpuPercent: 70}
  resources:
    requests: {cpu: 500m, memory: 384Mi}
    limits: {memory: 1Gi}
  env: []

gateway:
  # Disable the gateway if every producer writes directly to Kafka.
  enabled: true
  replicas: 2
  # Keys of `details` whose values are masked before they reach the log.
  mask: []
  autoscaling: {enabled: false, minReplicas: 2, maxReplicas: 10, cpuPercent: 70}
  resources:
    requests: {cpu: 250m, memory: 128Mi}
    limits: {memory: 1Gi}
  env: []

# Streams entries to customers' destinations.
forwarder:
  enabled: false
  replicas: 2
  # The releases that may deliver, by priority, such as [east, west]. Use the same list in each.
  stacks: []
  # A Secret with `keyFiles`, and with feed.token: a token with the account * and the scope read.
  secret: annal-destinations
  # The keys that encrypt destinations' secrets. The first encrypts, and any decrypts.
  keyFiles: [destination.key]
  # The topic of destinations and cursors. Empty: `kafka.topic`, then .destinations.
  topic: ""
  # Networks in CIDR notation that every tenant's destinations may be in, beside public ones.
  allowedNetworks: []
  # This release's queriers, by a name on the certificate of `tls.secret`. Empty: their Service.
  querierUrl: ""
  # A Secret whose ca.crt is trusted in addition to the image's public roots.
  caSecret: ""
  autoscaling: {enabled: false, minReplicas: 2, maxReplicas: 6, cpuPercent: 70}
  resources:
    requests: {cpu: 250m, memory: 256Mi}
    limits: {memory: 512Mi}
  env: []

# The migration job: `annal setup`, before each install and upgrade. Helm waits 5 minutes for it by default, so pass a
# longer `--timeout` to an upgrade that converts entries.
setup:
  enabled: true
  # Set this to false if another tool, such as Strimzi, creates the topics.
  createTopics: true
  # The partition count of a new entry topic.
  partitions: 6
  # The replication factor of new topics, and the minimum for existing ones. 0: 3, or 1 on a cluster of one broker.
  replicas: 0
  resources:
    requests: {cpu: 500m, memory: 256Mi}
    limits: {memory: 1Gi}
  env: []

# Fills the database from another stack's, once, as the release is installed.
seed:
  # The other stack's PostgreSQL, with the port, name and sslMode of `database`. Empty: start from the log alone.
  host: ""
  # A Secret with the `username` and `password` of the other stack's querier role.
  secret: ""
  caSecret: ""
  # The other stack's object store, which is read with `objectStore.reader`. Empty: `objectStore.url`.
  objectStoreUrl: ""
  # The image that the other stack runs. Empty: this release's.
  imageTag: ""
  # The volume that stores the compressed snapshot until the job ends.
  volume:
    emptyDir: {}
  resources:
    requests: {cpu: 500m, memory: 256Mi}
    limits: {memory: 1Gi}
  env: []

# Retention. It deletes entries permanently, in every stack of the log, so set it in one release only.
# Publishes the floors that the rules of `annal retention set` require. Without a rule, it deletes nothing.
retention:
  # Empty: no job. One release of a log suffices.
  schedule: "47 3 * * *"
  # The delay between hiding and deleting.
  grace: 7d
  resources:
    requests: {cpu: 50m, memory: 64Mi}
    limits: {memory: 256Mi}
  env: []

# Floors on a schedule, without stored rules. Each has a grace period of 7 days.
prune:
  schedule: "17 3 * * *"
  # The retention in days for every account. 0: unlimited.
  keepDays: 0
  # Shorter retention for single accounts, such as {account: acme, keepDays: 90}.
  accounts: []
  resources:
    requests: {cpu: 50m, memory: 64Mi}
    limits: {memory: 256Mi}
  env: []

# Checks the stack against the records that Kafka retains. The job fails if they differ.
verify:
  # A cron schedule in UTC, such as "43 4 * * 0". Empty: no job.
  schedule: ""
  timeoutSeconds: 21600
  resources:
    requests: {cpu: 500m, memory: 256Mi}
    limits: {memory: 1Gi}
  env: []

# A Gateway API route.
route:
  enabled: false
  parentRefs: []
  hostnames: []
  # How reads are shared among the releases of this namespace, such as {release: east, weight: 99}. Empty: this release serves all.
  reads: []

networkPolicy:
  enabled: true
  # The peers that may call the API; by default this namespace. Add your Gateway's or load balancer's pods. Empty: none.
  clients:
    - podSelector: {}
  # The peers that may read the metrics. Empty: none.
  scrapers:
    - namespaceSelector:
        matchLabels: {kubernetes.io/metadata.name: monitoring}
  # Further egress rules for every pod, such as for brokers that advertise other ports than `kafka.brokers` has.
  egress: []

monitoring:
  # `podMonitor` and `alerts` need the Prometheus Operator.
  podMonitor: false
  # The rules cover every stack, so one release for each Prometheus is enough.
  alerts: false
  # A ConfigMap for Grafana's dashboard sidecar.
  dashboard: false
  # Labels by which your Prometheus selects monitors and rules.
  labels: {}

# Settings for every pod.
pods:
  labels: {}
  annotations: {}
  serviceAccountName: ""
  priorityClassName: ""
  nodeSelector: {}
  tolerations: []
  affinity: {}
  # DoNotSchedule leaves a server's pod pending rather than unbalance the zones.
  zoneSpread: ScheduleAnyway
  # The image's user and group. With null, the platform assigns them, as OpenShift requires.
  user: 65532
  env: []
