# The input of `ebb plugin run`: an `observation` of ebb/wit/autoscaler.wit. What is left out is idle or empty.
settings:
  parameters: {per-pod: 5}
in-flight: 8
queued: 3
pods: {ready: 1, desired: 1}
history:
  - {concurrency: 2, requests: 20}
  - {concurrency: 9, requests: 85}
