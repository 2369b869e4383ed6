# In place of scrape.yaml, for the Prometheus Operator. Add the labels that your Prometheus selects.
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata: {name: ebb, namespace: knative-serving}
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: ebb, app.kubernetes.io/component: metrics}
  endpoints:
    # Otherwise `namespace` and `service` would be ebb's own, and not the app's.
    - {port: http-metrics, honorLabels: true}
