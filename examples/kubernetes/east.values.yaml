database:
  caSecret: annal-east-db-ca
pods:
  nodeSelector: {topology.kubernetes.io/region: east}
route:
  enabled: true
  parentRefs: [{name: east, namespace: ingress}]
  hostnames: [east.annal.example.com]
monitoring:
  alerts: true
  dashboard: true
# Retention applies to every stack, so only one release sets `prune`. Choose your own periods: deletion is permanent.
# prune:
#   keepDays: 2557
#   accounts: [{account: acme, keepDays: 365}]
