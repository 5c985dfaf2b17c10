# The shadow's PostgreSQL, a major version ahead.
apiVersion: postgresql.cnpg.io/v1
kind: Cluster
metadata:
  name: annal-next-db
spec:
  instances: 2
  imageName: ghcr.io/cloudnative-pg/postgresql:18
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
      - {name: annal_creator, login: true, passwordSecret: {name: annal-next-db-creator}}
      - {name: annal_querier, login: true, passwordSecret: {name: annal-next-db-querier}}
