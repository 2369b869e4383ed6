# For the configuration of a Prometheus inside the cluster. It needs no rights in the API.
scrape_configs:
  - job_name: ebb
    dns_sd_configs:
      - names: [_http-metrics._tcp.ebb-metrics.knative-serving.svc.cluster.local]
        refresh_interval: 10s
