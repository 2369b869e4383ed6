# Metric templates for Flagger's Knative provider, in place of its built-in checks. See docs/rollouts.md.
# Set each address to that of the Prometheus which scrapes ebb. `route` is the Service's newest Revision.
apiVersion: flagger.app/v1beta1
kind: MetricTemplate
metadata: {name: ebb-success-rate, namespace: knative-serving}
spec:
  provider: {type: prometheus, address: "http://prometheus.monitoring:9090"}
  # In percent. A Revision has no series for a code until it has answered with it.
  query: |
    100 - 100 * (
      sum(rate(ebb_requests_total{namespace="{{ namespace }}", revision="{{ route }}", code=~"5.."}[{{ interval }}]))
      or vector(0)
    ) / sum(rate(ebb_requests_total{namespace="{{ namespace }}", revision="{{ route }}"}[{{ interval }}]))
---
apiVersion: flagger.app/v1beta1
kind: MetricTemplate
metadata: {name: ebb-request-duration, namespace: knative-serving}
spec:
  provider: {type: prometheus, address: "http://prometheus.monitoring:9090"}
  # The 99th percentile, in milliseconds.
  query: |
    1000 * histogram_quantile(0.99, sum by (le) (
      rate(ebb_request_duration_seconds_bucket{namespace="{{ namespace }}", revision="{{ route }}"}[{{ interval }}])
    ))
