database:
  caSecret: annal-west-db-ca
pods:
  nodeSelector: {topology.kubernetes.io/region: west}
route:
  enabled: true
  parentRefs: [{name: west, namespace: ingress}]
  hostnames: [west.annal.example.com]
