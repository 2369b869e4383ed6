apiVersion: serving.knative.dev/v1
kind: Service
metadata:
  name: "{name}"
spec:
  template:
    spec:
      runtimeClassName: wasm
      containers:
        # A file works with `ebb up`. On Kubernetes, name the image that `ebb push` prints.
        - image: ./app.wasm
          env:
            - name: TARGET
              value: world
