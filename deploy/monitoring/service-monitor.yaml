# In place of scrape.yaml, for the Prometheus Operator. Add the labels that your Prometheus selects.
# Its service account needs the ClusterRole ebb-metrics-reader.
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata: {name: ebb, namespace: knative-serving}
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: ebb, app.kubernetes.io/component: metrics}
  endpoints:
    - port: https-metrics
      interval: 15s
      scheme: https
      bearerTokenFile: /var/run/secrets/kubernetes.io/serviceaccount/token
      tlsConfig:
        ca: {secret: {name: ebb-metrics-tls, key: ca.crt}}
        serverName: ebb-metrics.knative-serving.svc
      # Otherwise `namespace` and `service` would be ebb's own, and not the app's.
      honorLabels: true
