# Add this file to the values of `east` to route 1% of its reads to the shadow `next`.
route:
  reads:
    - {release: east, weight: 99}
    - {release: next, weight: 1}
