"""The scenario for the cost of metrics. It works only on ebb."""

import http.client
import json
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

from bench import Bench
from figures import Figure, Reference
from kubernetes import kubectl
from timing import until
from traffic import LOAD_SECONDS

PROXY_PODS = "/api/v1/namespaces/knative-serving/pods?labelSelector=app.kubernetes.io/component=proxy"
# The difference is smaller than that between two tries, so it takes many.
TRIES_FOR_EACH_RUN = 4


def scrape(address: str) -> str:
    with closing(http.client.HTTPConnection(address, 9090, timeout=60)) as connection:
        connection.request("GET", "/metrics")
        return connection.getresponse().read().decode()


def set_protocol(protocol: str | None) -> None:
    patch = json.dumps({"data": {"request-metrics-protocol": protocol}})
    kubectl("patch", "--namespace", "knative-serving", "configmap", "config-observability", "--patch", patch)


def metrics(bench: Bench) -> list[Figure]:
    """Throughput of one ready pod with requests counted and scraped each second, and with neither."""
    site = bench.deploy("metrics", {"min-scale": "1", "max-scale": "1"})
    proxies = [pod["status"]["podIP"] for pod in bench.api.items(PROXY_PODS)]

    def throughput(is_on: bool) -> float:
        set_protocol(None if is_on else "none")
        until("the proxies follow", lambda: any("ebb_requests_total" in scrape(one) for one in proxies) == is_on)
        with ThreadPoolExecutor(1) as pool:
            load = pool.submit(site.load, 32)
            for _ in range(LOAD_SECONDS if is_on else 0):
                time.sleep(0.9)
                for proxy in proxies:
                    scrape(proxy)
            return load.result().per_second

    tries: dict[bool, list[float]] = {True: [], False: []}
    try:
        for run in range(bench.runs * TRIES_FOR_EACH_RUN):
            for is_on in (True, False) if run % 2 else (False, True):
                tries[is_on].append(throughput(is_on))
    finally:
        set_protocol(None)
    return [Figure("throughput, 32 connections", "req/s", tries[True], Reference("metrics off", tries[False]))]
