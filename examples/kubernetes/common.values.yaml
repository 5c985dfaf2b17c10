# The values that every stack of this log shares. Each stack's database settings are in that stack's own file.
image:
  repository: registry.example.com/annal
kafka:
  brokers: annal-log-kafka-bootstrap:9093
  caSecret: annal-log-cluster-ca-cert
setup:
  # kafka.yaml creates the topics.
  createTopics: false
querier:
  autoscaling: {enabled: true}
networkPolicy:
  clients:
    - podSelector: {}
    # The namespace of the Gateway's proxies.
    - namespaceSelector:
        matchLabels: {kubernetes.io/metadata.name: ingress}
monitoring:
  podMonitor: true
