"""The scenario for the cost of metrics. It works only on ebb."""

import base64
import http.client
import json
import socket
import ssl
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

from bench import Bench
from figures import Figure, Reference
from kubernetes import Api, kubectl
from processes import processor_us
from timing import until
from traffic import LOAD_SECONDS
from warm import PROXY

PROXY_PODS = "/api/v1/namespaces/knative-serving/pods?labelSelector=app.kubernetes.io/component=proxy"
SERVER_NAME = "ebb-metrics.knative-serving.svc"
# The difference is smaller than that between two tries, so it takes many.
TRIES_FOR_EACH_RUN = 4


def scraper(api: Api, namespace: str) -> Callable[[str], str]:
    """Reads a pod's metrics as the namespace's default account, whose right ends with the namespace."""
    uid = api.get(f"/api/v1/namespaces/{namespace}")["metadata"]["uid"]
    owner = {"apiVersion": "v1", "kind": "Namespace", "name": namespace, "uid": uid}
    binding = {
        "metadata": {"generateName": "bench-", "ownerReferences": [owner]},
        "roleRef": {"kind": "ClusterRole", "name": "ebb-metrics-reader"},
        "subjects": [{"kind": "ServiceAccount", "name": "default", "namespace": namespace}],
    }
    api.call("POST", "/apis/rbac.authorization.k8s.io/v1/clusterrolebindings", binding)
    token = kubectl("create", "token", "default", "--namespace", namespace, "--duration=6h").strip()
    secret = api.get("/api/v1/namespaces/knative-serving/secrets/ebb-metrics-tls")
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    tls.load_verify_locations(cadata=base64.b64decode(secret["data"]["ca.crt"]).decode())

    def scrape(address: str) -> str:
        with closing(http.client.HTTPConnection(SERVER_NAME)) as connection:
            connection.sock = tls.wrap_socket(
                socket.create_connection((address, 9443), 60), server_hostname=SERVER_NAME
            )
            connection.request("GET", "/metrics", headers={"authorization": f"Bearer {token}"})
            response = connection.getresponse()
            text = response.read().decode()
        if response.status != 200:
            raise RuntimeError(f"/metrics answered {response.status}: {text}")
        return text

    return scrape


def set_protocol(protocol: str | None) -> None:
    patch = json.dumps({"data": {"request-metrics-protocol": protocol}})
    kubectl("patch", "--namespace", "knative-serving", "configmap", "config-observability", "--patch", patch)


def metrics(bench: Bench) -> list[Figure]:
    """Throughput of one ready pod with requests counted and scraped each second, and with neither."""
    site = bench.deploy("metrics", {"min-scale": "1", "max-scale": "1"})
    proxies = [pod["status"]["podIP"] for pod in bench.api.items(PROXY_PODS)]
    scrape = scraper(bench.api, bench.namespace)

    def measure(is_on: bool) -> tuple[float, float]:
        set_protocol(None if is_on else "none")
        until("the proxies follow", lambda: any("ebb_requests_total" in scrape(one) for one in proxies) == is_on)
        before = processor_us(PROXY)
        with ThreadPoolExecutor(1) as pool:
            load = pool.submit(site.load, 32)
            for _ in range(LOAD_SECONDS if is_on else 0):
                time.sleep(0.9)
                for proxy in proxies:
                    scrape(proxy)
            rate = load.result().per_second
        return rate, (processor_us(PROXY) - before) / (rate * LOAD_SECONDS)

    tries: dict[bool, list[tuple[float, float]]] = {True: [], False: []}
    try:
        for run in range(bench.runs * TRIES_FOR_EACH_RUN):
            for is_on in (True, False) if run % 2 else (False, True):
                tries[is_on].append(measure(is_on))
    finally:
        set_protocol(None)
    (rate, cost), (rate_off, cost_off) = (zip(*tries[is_on], strict=True) for is_on in (True, False))
    return [
        Figure("throughput, 32 connections", "req/s", rate, Reference("metrics off", rate_off)),
        Figure("processor time for a request", "µs", cost, Reference("metrics off", cost_off)),
    ]
