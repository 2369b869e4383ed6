now-ms: 1000000
metrics: {jobs: 7}
state: kept
revision:
  identity: {name: shop-00002, service: shop, labels: {team: blue}}
  responses:
    requests: [{count: 5, app-ms: 20}, {count: 2, app-ms: 90, status: 503}]
  usage:
    pods: [{name: a, memory-bytes: 5000000000}]
    memory-request-bytes: 6000000000
