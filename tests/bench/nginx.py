"""nginx as a plain reverse proxy, placed as ebb's proxy is: in a pod with the same share, behind a node port."""

from bench import Bench
from timing import until
from traffic import Site

CONFIGURATION = """
daemon off; worker_processes auto; pid /dev/shm/nginx.pid; error_log stderr;
events {}
http {
  access_log off; keepalive_requests 1000000;
  client_body_temp_path /dev/shm/body; proxy_temp_path /dev/shm/proxy; fastcgi_temp_path /dev/shm/fastcgi;
  uwsgi_temp_path /dev/shm/uwsgi; scgi_temp_path /dev/shm/scgi;
  upstream app { server %s; keepalive 64; keepalive_requests 1000000; }
  server {
    listen 8080 reuseport;
    location / { proxy_pass http://app; proxy_http_version 1.1; proxy_set_header Connection ""; }
  }
}
"""


def start_nginx(bench: Bench, app: Site) -> Site:
    core, labels = f"/api/v1/namespaces/{bench.namespace}", {"app": "nginx"}
    metadata = {"name": "nginx", "labels": labels}
    container = {
        "name": "nginx",
        "image": bench.nginx,
        "args": ["-e", "stderr", "-c", "/settings/nginx.conf"],
        "volumeMounts": [{"name": "settings", "mountPath": "/settings"}],
        "resources": {"requests": {"cpu": "300m"}},
    }
    pod = {"containers": [container], "volumes": [{"name": "settings", "configMap": {"name": "nginx"}}]}
    ports = {"type": "NodePort", "selector": labels, "ports": [{"port": 8080}]}
    settings = {"nginx.conf": CONFIGURATION % app.address}
    bench.api.call("POST", f"{core}/configmaps", {"metadata": metadata, "data": settings})
    bench.api.call("POST", bench.pods, {"metadata": metadata, "spec": pod})
    port = bench.api.call("POST", f"{core}/services", {"metadata": metadata, "spec": ports})["spec"]["ports"][0]
    site = Site(f"{bench.gateway.split(':')[0]}:{port['nodePort']}", app.host)
    until("nginx answers", site.try_get, every=0.2)
    return site
