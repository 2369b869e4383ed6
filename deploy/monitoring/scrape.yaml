# For the configuration of a Prometheus inside the cluster. Its service account needs the ClusterRole ebb-metrics-reader.
scrape_configs:
  - job_name: ebb
    # A rate over one minute needs several samples.
    scrape_interval: 15s
    dns_sd_configs:
      - names: [_https-metrics._tcp.ebb-metrics.knative-serving.svc.cluster.local]
        refresh_interval: 10s
    scheme: https
    authorization:
      credentials_file: /var/run/secrets/kubernetes.io/serviceaccount/token
    tls_config:
      # A copy of ca.crt from the Secret ebb-metrics-tls in knative-serving.
      ca_file: /etc/prometheus/ebb/ca.crt
      server_name: ebb-metrics.knative-serving.svc
