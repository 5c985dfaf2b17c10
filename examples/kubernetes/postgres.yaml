# Each stack's PostgreSQL, on CloudNativePG. The clusters never replicate from each other. Add your own backups.
apiVersion: postgresql.cnpg.io/v1
kind: Cluster
metadata:
  name: annal-east-db
spec:
  instances: 2
  imageName: ghcr.io/cloudnative-pg/postgresql:17
  affinity:
    nodeSelector: {topology.kubernetes.io/region: east}
    topologyKey: topology.kubernetes.io/zone
  storage: {size: 200Gi}
  postgresql:
    parameters: {shared_buffers: 512MB, max_wal_size: 4GB}
  bootstrap:
    initdb: {database: annal, owner: annal}
  managed:
    roles:
      - {name: annal_creator, login: true, passwordSecret: {name: annal-east-db-creator}}
      - {name: annal_querier, login: true, passwordSecret: {name: annal-east-db-querier}}
---
apiVersion: postgresql.cnpg.io/v1
kind: Cluster
metadata:
  name: annal-west-db
spec:
  instances: 2
  imageName: ghcr.io/cloudnative-pg/postgresql:17
  affinity:
    nodeSelector: {topology.kubernetes.io/region: west}
    topologyKey: topology.kubernetes.io/zone
  storage: {size: 200Gi}
  postgresql:
    parameters: {shared_buffers: 512MB, max_wal_size: 4GB}
  bootstrap:
    initdb: {database: annal, owner: annal}
  managed:
    roles:
      - {name: annal_creator, login: true, passwordSecret: {name: annal-west-db-creator}}
      - {name: annal_querier, login: true, passwordSecret: {name: annal-west-db-querier}}
