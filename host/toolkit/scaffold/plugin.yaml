apiVersion: ebb.dev/v1alpha1
kind: Plugin
metadata:
  name: "{name}"
spec:
  source:
    # For `ebb up`. On Kubernetes, put `image: REF` here, after `ebb plugin push {name}.wasm REF`.
    file: ./{name}.wasm
