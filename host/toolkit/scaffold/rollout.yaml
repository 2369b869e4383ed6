# The input of `ebb plugin run`: an `observation` of ebb/wit/rollout.wit. Leave out what does not matter.
settings:
  parameters: {max-failures: 10}
old:
  total: {seconds: 20, requests: 1800, failures: 2}
new:
  percent: 10
  total: {seconds: 20, requests: 200, failures: 14}
