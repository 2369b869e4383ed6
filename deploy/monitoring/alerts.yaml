# Prometheus rules. With the Prometheus Operator, this is the spec of a PrometheusRule.
groups:
  - name: ebb
    rules:
      - alert: EbbNoLeader
        expr: absent(ebb_leader == 1)
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No ebb controller leads, so nothing is deployed or scaled.
          description: See `kubectl -n knative-serving logs deployment/ebb-controller`.
      - alert: EbbNoProxy
        expr: absent(ebb_build_info{component=~"proxy|standalone"})
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No ebb proxy can be scraped, so probably no Service answers.
          description: See `kubectl -n knative-serving describe deployment ebb-proxy`.
      - alert: EbbDeployFailed
        expr: max by (kind, namespace, name) (ebb_deploy_failed) == 1
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: The {{ $labels.kind }} {{ $labels.namespace }}/{{ $labels.name }} has failed to deploy.
          description: >-
            An earlier revision may still serve it. The cause is in its condition Ready: see
            `kubectl -n {{ $labels.namespace }} describe {{ $labels.kind | toLower }}.serving.knative.dev {{ $labels.name }}`.
      - alert: EbbRequestsFailing
        expr: >-
          sum by (namespace, service, revision) (rate(ebb_requests_total{revision!="", code=~"5.."}[5m]))
          / sum by (namespace, service, revision) (rate(ebb_requests_total{revision!=""}[5m])) > 0.05
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value | humanizePercentage }} of the requests to {{ $labels.namespace }}/{{ $labels.revision }} fail."
          description: The proxy answers 502 if the app breaks off, 503 on a full queue and 504 on a timeout.
      - alert: EbbRequestsQueued
        expr: sum by (namespace, service, revision) (ebb_requests_queued) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Requests keep waiting for a pod of {{ $labels.namespace }}/{{ $labels.revision }}.
          description: See `ebb status -n {{ $labels.namespace }}`. The revision may be at its max-scale.
      - alert: EbbPodsMissing
        expr: >-
          max by (namespace, service, revision) (ebb_pods_desired)
          > max by (namespace, service, revision) (ebb_pods_ready)
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.namespace }}/{{ $labels.revision }} has fewer ready pods than it should."
          description: See `kubectl -n {{ $labels.namespace }} describe revision {{ $labels.revision }}`.
      - alert: EbbReconcilesFailing
        expr: >-
          sum by (kind) (rate(ebb_reconcile_failures_total[5m]))
          / sum by (kind) (rate(ebb_reconcile_duration_seconds_count[5m])) > 0.1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value | humanizePercentage }} of the reconciles of the kind {{ $labels.kind }} fail."
          description: The controller's log has each cause.
      - alert: EbbPluginFailing
        expr: sum by (plugin, cause) (rate(ebb_plugin_failures_total[5m])) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Calls of the plugin {{ $labels.plugin }} fail ({{ $labels.cause }}).
          description: The resources that use it say why in their conditions. Its limits are in the Plugin's spec.
      - alert: EbbPluginNotReady
        expr: max by (plugin) (ebb_plugin_ready) == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The Plugin {{ $labels.plugin }} has not loaded, or its update has not.
          description: See `kubectl describe plugin {{ $labels.plugin }}`.
      - alert: EbbTelemetryDropped
        expr: sum by (signal) (rate(ebb_telemetry_dropped_total[5m])) > 0
        for: 15m
        labels: {severity: info}
        annotations:
          summary: ebb cannot deliver all of its {{ $labels.signal }}.
          description: Check the collector that config-observability names, or sample fewer requests.
