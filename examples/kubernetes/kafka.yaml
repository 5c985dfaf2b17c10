# The log, on Strimzi 0.49 or later. To tolerate the loss of a region, the three nodes must be in three regions.
apiVersion: kafka.strimzi.io/v1
kind: KafkaNodePool
metadata:
  name: nodes
  labels: {strimzi.io/cluster: annal-log}
spec:
  replicas: 3
  roles: [controller, broker]
  storage: {type: persistent-claim, size: 200Gi, deleteClaim: false}
  template:
    pod:
      topologySpreadConstraints:
        - topologyKey: topology.kubernetes.io/region
          maxSkew: 1
          whenUnsatisfiable: DoNotSchedule
          labelSelector:
            matchLabels: {strimzi.io/name: annal-log-kafka}
---
apiVersion: kafka.strimzi.io/v1
kind: Kafka
metadata:
  name: annal-log
spec:
  kafka:
    listeners:
      - {name: tls, port: 9093, type: internal, tls: true, authentication: {type: tls}}
    authorization: {type: simple}
    config:
      auto.create.topics.enable: false
      default.replication.factor: 3
      min.insync.replicas: 2
  entityOperator:
    topicOperator: {}
    userOperator: {}
---
# Deleting a KafkaTopic deletes its topic.
apiVersion: kafka.strimzi.io/v1
kind: KafkaTopic
metadata:
  name: annal.entries.v1
  labels: {strimzi.io/cluster: annal-log}
spec:
  partitions: 6
  replicas: 3
  config:
    message.timestamp.type: LogAppendTime
    cleanup.policy: delete
    retention.ms: "2592000000"
    min.insync.replicas: "2"
    unclean.leader.election.enable: "false"
---
apiVersion: kafka.strimzi.io/v1
kind: KafkaTopic
metadata:
  name: annal.entries.v1.redactions
  labels: {strimzi.io/cluster: annal-log}
spec:
  partitions: 1
  replicas: 3
  config:
    message.timestamp.type: LogAppendTime
    cleanup.policy: delete
    retention.ms: "-1"
    retention.bytes: "-1"
    min.insync.replicas: "2"
    unclean.leader.election.enable: "false"
---
# The creators of every stack. This read-only user is a shadow's only Kafka credential.
apiVersion: kafka.strimzi.io/v1
kind: KafkaUser
metadata:
  name: annal-creator
  labels: {strimzi.io/cluster: annal-log}
spec:
  authentication: {type: tls}
  authorization:
    type: simple
    acls:
      - {resource: {type: topic, name: annal.entries.v1}, operations: [Read, DescribeConfigs]}
      - {resource: {type: topic, name: annal.entries.v1.redactions}, operations: [Read, DescribeConfigs]}
      - {resource: {type: group, name: annal-, patternType: prefix}, operations: [Read]}
---
apiVersion: kafka.strimzi.io/v1
kind: KafkaUser
metadata:
  name: annal-gateway
  labels: {strimzi.io/cluster: annal-log}
spec:
  authentication: {type: tls}
  authorization:
    type: simple
    acls:
      - {resource: {type: topic, name: annal.entries.v1}, operations: [Write, DescribeConfigs]}
      - {resource: {type: topic, name: annal.entries.v1.redactions}, operations: [Read, Write, DescribeConfigs]}
      - {resource: {type: group, name: annal-floors}, operations: [Describe]}
---
apiVersion: kafka.strimzi.io/v1
kind: KafkaUser
metadata:
  name: annal-forwarder
  labels: {strimzi.io/cluster: annal-log}
spec:
  authentication: {type: tls}
  authorization:
    type: simple
    acls:
      - {resource: {type: topic, name: annal.entries.v1}, operations: [Write, DescribeConfigs]}
      - {resource: {type: topic, name: annal.entries.v1.redactions}, operations: [Read]}
      - {resource: {type: topic, name: annal.entries.v1.destinations}, operations: [Create, Read, Write, DescribeConfigs]}
      - {resource: {type: group, name: annal-floors}, operations: [Describe]}
      - {resource: {type: group, name: annal-forwarder}, operations: [Describe]}
---
apiVersion: kafka.strimzi.io/v1
kind: KafkaUser
metadata:
  name: annal-prune
  labels: {strimzi.io/cluster: annal-log}
spec:
  authentication: {type: tls}
  authorization:
    type: simple
    acls:
      - {resource: {type: topic, name: annal.entries.v1.redactions}, operations: [Read, Write, DescribeConfigs]}
      - {resource: {type: group, name: annal-floors}, operations: [Describe]}
