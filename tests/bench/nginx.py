"""nginx as a plain reverse proxy, placed as ebb's proxy is: in a pod with the same share, behind a node port."""

from bench import Bench
from timing import until
from traffic import Site

WORKERS = "nginx: worker"

CONFIGURATION = """
daemon off; worker_processes auto; pid /dev/shm/nginx.pid; error_log stderr;
worker_rlimit_nofile 10000; events { worker_connections 10000; }
http {
  access_log off; keepalive_requests 1000000; keepalive_timeout 620s; client_header_timeout 620s;
  client_body_temp_path /dev/shm/body; proxy_temp_path /dev/shm/proxy; fastcgi_temp_path /dev/shm/fastcgi;
  uwsgi_temp_path /dev/shm/uwsgi; scgi_temp_path /dev/shm/scgi;
  upstream app { server %s; keepalive 64; keepalive_requests 1000000; }
  server {
    listen 8080 reuseport;
    location / { proxy_pass http://app; proxy_http_version 1.1; proxy_set_header Connection ""; }
  }
}
"""


def start_nginx(bench: Bench, app: Site, name: str) -> Site:
    """`name` must be new, since its ConfigMap and its Service outlast a scenario."""
    core, labels = f"/api/v1/namespaces/{bench.namespace}", {"app": name}
    metadata = {"name": name, "labels": labels}
    container = {
        "name": "nginx",
        "image": bench.nginx,
        "args": ["-e", "stderr", "-c", "/settings/nginx.conf"],
        "volumeMounts": [{"name": "settings", "mountPath": "/settings"}],
        "resources": {"requests": {"cpu": "300m"}},
    }
    pod = {"containers": [container], "volumes": [{"name": "settings", "configMap": {"name": name}}]}
    ports = {"type": "NodePort", "selector": labels, "ports": [{"port": 8080}]}
    settings = {"nginx.conf": CONFIGURATION % app.address}
    bench.api.call("POST", f"{core}/configmaps", {"metadata": metadata, "data": settings})
    bench.api.call("POST", bench.pods, {"metadata": metadata, "spec": pod})
    port = bench.api.call("POST", f"{core}/services", {"metadata": metadata, "spec": ports})["spec"]["ports"][0]
    site = Site(f"{bench.gateway.split(':')[0]}:{port['nodePort']}", app.host)
    until("nginx answers", site.try_get, every=0.2)
    return site
