"""The scenario for system-internal-tls."""

from bench import Bench
from figures import Figure, Reference
from timing import until
from traffic import Site
from warm import ONE_POD

CONFIG = "/api/v1/namespaces/knative-serving/configmaps/config-network"


def measure(bench: Bench, setting: str | None) -> tuple[list[float], list[float]]:
    """Throughput, and the latency that is added to the app's own."""
    bench.api.call("PATCH", CONFIG, {"data": {"system-internal-tls": setting}})
    site = bench.deploy("internal-tls", ONE_POD)

    def only_pods_have_the_setting() -> bool:
        marked = ["ebb.dev/internal-tls" in pod["metadata"]["annotations"] for pod in bench.api.items(bench.pods)]
        return marked == [bool(setting)]

    until("the pod has the setting", only_pods_have_the_setting, every=0.25)
    direct = Site(bench.address_of(site.get().pod), site.host)
    rates = [site.load(32).per_second for _ in range(bench.runs)]
    added = [site.load(1).median_us - direct.load(1).median_us for _ in range(bench.runs)]
    bench.clear()
    return rates, added


def internal_tls(bench: Bench) -> list[Figure]:
    """One ready pod with system-internal-tls and without. The setting is for all pods, so tries cannot alternate."""
    try:
        rates, added = measure(bench, "Enabled")
    finally:
        plain_rates, plain_added = measure(bench, None)
    return [
        Figure("throughput with TLS to the pod, 32 connections", "req/s", rates, Reference("plain", plain_rates)),
        Figure("added median latency, 1 connection", "µs", added, Reference("plain", plain_added)),
    ]
