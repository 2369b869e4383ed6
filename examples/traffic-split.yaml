# A canary. Apply hello-container.yaml first: it makes the revision hello-00001.
#
# This adds a second revision and sends it a tenth of the requests. Each tag also gets a host of its own,
# stable-hello.NAMESPACE.DOMAIN and canary-hello.NAMESPACE.DOMAIN, that reaches only its revision.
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
              value: canary
  traffic:
    - tag: stable
      revisionName: hello-00001
      percent: 90
    - tag: canary
      latestRevision: true
      percent: 10
