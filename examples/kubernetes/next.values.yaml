# A shadow of `east`, which starts from a copy of it.
shadow: true
database:
  caSecret: annal-next-db-ca
seed:
  host: annal-east-db-rw
  secret: annal-east-db-querier
  caSecret: annal-east-db-ca
# The shadow has no gateway, so the reads that are shifted to it are recorded through east's.
accessLog:
  gatewayUrl: http://annal-east-gateway:8080
  secret: annal-east-access-log
pods:
  nodeSelector: {topology.kubernetes.io/region: east}
