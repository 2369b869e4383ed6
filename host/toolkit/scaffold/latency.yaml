# The input of `ebb plugin run`: an `observation` of ebb/wit/autoscaler.wit. What is left out is idle or empty.
settings:
  parameters: {p95: 500ms}
  container-concurrency: 4
in-flight: 8
queued: 3
pods: {ready: 2, desired: 2}
history:
  - {concurrency: 2, requests: 20}
  - {concurrency: 9, requests: 85}
revision:
  responses:
    requests:
      - {count: 80, app-ms: 200}
      - {count: 20, queue-ms: 450, app-ms: 200}
