# A Service that only pods can reach, at http://private.NAMESPACE. The public listener answers 404 for it.
apiVersion: serving.knative.dev/v1
kind: Service
metadata:
  name: private
  labels:
    networking.knative.dev/visibility: cluster-local
spec:
  template:
    spec:
      containers:
        - image: ghcr.io/knative/helloworld-go:latest
          env:
            - name: TARGET
              value: neighbour
