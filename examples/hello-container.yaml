# An ordinary Knative Service. It runs no pod while idle, and starts one for the next request.
#
#   kubectl apply -f examples/hello-container.yaml
#   kubectl get ksvc hello
apiVersion: serving.knative.dev/v1
kind: Service
metadata:
  name: hello
spec:
  template:
    spec:
      containers:
        - image: ghcr.io/knative/helloworld-go:latest
          ports:
            - containerPort: 8080
          env:
            - name: TARGET
              value: world
