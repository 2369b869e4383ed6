"""Run a command that upgrades ebb, and check that no request fails and no busy revision loses a pod meanwhile."""

import argparse
import http.client
import subprocess
import sys
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass, field
from functools import partial
from threading import Event

import components
import kubernetes
from bench import Bench
from timing import until
from traffic import Site

BUSY_PODS = 3
REQUEST_MS = 200
IDLE_SERVICES = 10
SECONDS_BETWEEN_WAKES = 4
# The component answers at once.
SECONDS_BETWEEN_REQUESTS = 0.02
COMPONENT = "wasm"
TWO_PODS = {"min-scale": "2", "max-scale": "2"}
ENVOY_CLASS = {"networking.knative.dev/ingress.class": "kourier.ingress.networking.knative.dev"}


@dataclass
class Results:
    seconds: list[float] = field(default_factory=list)
    failures: list[str] = field(default_factory=list)

    def post(self, connection: http.client.HTTPConnection, site: Site) -> None:
        """A POST, since nothing on the way may repeat one."""
        start = time.monotonic()
        # The component reads no body, and an earlier proxy then closes the connection without a word.
        upload = b"" if site.host.startswith(f"{COMPONENT}.") else b"body"
        try:
            connection.request("POST", f"/?sleep={REQUEST_MS}", upload, {"Host": site.host})
            response = connection.getresponse()
            body = response.read()
            if response.status != 200:
                raise http.client.HTTPException(response.status, body)
        except (OSError, http.client.HTTPException) as error:
            self.failures.append(f"{time.strftime('%X')} {site.host}: {error!r}")
            connection.close()
        self.seconds.append(time.monotonic() - start)


def connect(site: Site) -> closing[http.client.HTTPConnection]:
    return closing(http.client.HTTPConnection(site.address, timeout=180))


def send_until(stop: Event, site: Site, keeps_connection: bool, results: Results) -> None:
    with connect(site) as connection:
        while not stop.wait(SECONDS_BETWEEN_REQUESTS):
            results.post(connection, site)
            if not keeps_connection:
                connection.close()


def wake(site: Site, delay: float, results: Results) -> None:
    time.sleep(delay)
    with connect(site) as connection:
        results.post(connection, site)


def deploy_behind_kourier(bench: Bench) -> Site:
    service = bench.service("gateway", TWO_PODS)
    service["metadata"]["annotations"] = ENVOY_CLASS
    bench.api.call("POST", bench.services, service)
    site = Site(bench.kourier, f"gateway.{bench.namespace}.example.com")
    until("Kourier serves", site.try_get, every=0.2)
    return site


def is_settled(bench: Bench, namespace: str, is_current: Callable[[kubernetes.Object], bool]) -> bool:
    """Whether the namespace has only pods that are current and ready."""
    pods = bench.api.items(f"/api/v1/namespaces/{namespace}/pods")
    return all(is_current(pod) and kubernetes.is_pod_ready(pod) for pod in pods)


def upgrade_under_load(bench: Bench, command: list[str]) -> list[str]:
    """Returns what went wrong."""
    apps = f"/apis/apps/v1/namespaces/{bench.namespace}"
    idle = [bench.deploy(f"idle-{number}", {"window": "6s"}) for number in range(IDLE_SERVICES)]
    bench.until_no_pods()
    scaling = {"window": "6s", "target": "1", "max-scale": str(BUSY_PODS)}
    busy = bench.deploy("busy", scaling)
    sites = [busy, busy, busy, bench.deploy("limited", TWO_PODS, concurrency=1), deploy_behind_kourier(bench)]
    warm = {"autoscaling.knative.dev/min-scale": "1"}
    sites.append(bench.deploy_manifest(components.service(COMPONENT, "bundled://hello", warm)))
    component = f"/apis/serving.knative.dev/v1/namespaces/{bench.namespace}/revisions/{COMPONENT}-00001"
    component_pods = f"{bench.pods}?labelSelector=serving.knative.dev/service={COMPONENT}"
    old_pods = {pod["metadata"]["uid"] for pod in bench.api.items("/api/v1/pods")}
    stop, steady, woken, counts = Event(), Results(), Results(), set()

    def busy_pods() -> int:
        return int(bench.api.get(f"{apps}/deployments/busy-00001-deployment")["spec"]["replicas"])

    def is_new(pod: kubernetes.Object) -> bool:
        return pod["metadata"]["uid"] not in old_pods

    def has_ended() -> bool:
        counts.add(busy_pods())
        namespaces = ("knative-serving", bench.namespace)
        has_moved = bench.api.get(component)["status"].get("isolation") == "shared"
        has_moved = has_moved and not bench.api.items(component_pods)
        return has_moved and all(is_settled(bench, one, is_new) for one in namespaces)

    with ThreadPoolExecutor(2 * len(sites) + IDLE_SERVICES) as pool:
        try:
            jobs = [pool.submit(send_until, stop, site, keeps, steady) for site in sites for keeps in (False, True)]
            until("the busy revision has its pods", lambda: busy_pods() == BUSY_PODS, every=0.5)
            subprocess.run(command, check=True)
            start = time.monotonic()
            wakes = [partial(wake, site, n * SECONDS_BETWEEN_WAKES, woken) for n, site in enumerate(idle)]
            waking = [pool.submit(one) for one in wakes]
            until("every pod is replaced", has_ended, every=0.5, limit=400)
            print(f"Every pod was replaced after {time.monotonic() - start:.0f} s.")
            for job in waking:
                job.result()
        finally:
            stop.set()
        for job in jobs:
            job.result()

    print(f"{len(steady.seconds)} requests to running pods; the slowest took {max(steady.seconds):.1f} s.")
    print(f"{len(woken.seconds)} requests at zero pods; the slowest took {max(woken.seconds):.1f} s.")
    faults = steady.failures + woken.failures
    if counts != {BUSY_PODS}:
        faults.append(f"the busy revision was scaled to {sorted(counts)}")
    owners = [one["metadata"]["ownerReferences"][0]["name"] for one in bench.api.items(f"{apps}/replicasets")]
    return faults + [f"{name} has {owners.count(name)} templates" for name in set(owners) if owners.count(name) > 2]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("--gateway", "--kourier", "--image"):
        parser.add_argument(name, required=True)
    parser.add_argument("command", nargs="+")
    options = parser.parse_args()
    with kubernetes.connect() as api, kubernetes.scratch_namespace(api) as namespace:
        bench = Bench(api, namespace, options.gateway, options.kourier, options.image, "", 1, 1, [])
        if faults := upgrade_under_load(bench, options.command):
            sys.exit("\n".join(faults))


if __name__ == "__main__":
    main()
