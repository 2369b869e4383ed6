"""The scenarios for affinity and for rate limits."""

import http.client
import random
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass
from statistics import quantiles

from bench import Bench
from figures import Figure, Reference
from traffic import RequestError, Site
from warm import ONE_POD

PODS, SLOTS, SESSIONS = 4, 4, 80
HIT_MS, MISS_MS = 10, 100
WARM_UP, REQUESTS = 400, 1200


@dataclass(frozen=True)
class Try:
    hit_percent: float
    p95_ms: float
    p99_ms: float


def deploy(bench: Bench, name: str, annotations: dict[str, str], scaling: dict[str, str], slots: int = 0) -> Site:
    service = bench.service(name, scaling, slots)
    service["metadata"]["annotations"] = annotations
    return bench.deploy_manifest(service)


def ask(site: Site, session: int, due: float) -> tuple[bool, float]:
    """Whether the pod had the session, and the milliseconds since the request was due."""
    with closing(http.client.HTTPConnection(site.address, timeout=120)) as connection:
        path = f"/?sleep={HIT_MS}&session={session}&miss={MISS_MS}"
        connection.request("GET", path, headers={"Host": site.host, "X-Session": str(session)})
        body = connection.getresponse().read()
    if body not in {b"hit", b"miss"}:
        raise RequestError(f"{site.host}: {body!r}")
    return body == b"hit", (time.monotonic() - due) * 1000


def converse(site: Site, rate: int, seed: int) -> Try:
    """Requests come at random times, each from a random session."""
    draw, due, asked = random.Random(seed), time.monotonic(), []
    with ThreadPoolExecutor(200) as pool:
        for _ in range(WARM_UP + REQUESTS):
            due += draw.expovariate(rate)
            time.sleep(max(0, due - time.monotonic()))
            asked.append(pool.submit(ask, site, draw.randrange(SESSIONS), due))
    hits, times = zip(*(one.result() for one in asked[WARM_UP:]), strict=True)
    percentiles = quantiles(times, n=100)
    return Try(100 * sum(hits) / len(hits), percentiles[94], percentiles[98])


def affinity(bench: Bench) -> list[Figure]:
    """The hit rate and the tail latency of an app that caches sessions, with affinity by a header and with none."""
    scaling = {"min-scale": str(PODS), "max-scale": str(PODS)}
    sticky = deploy(bench, "sticky", {"ebb.dev/affinity": "header:X-Session"}, scaling, SLOTS)
    plain = deploy(bench, "plain", {}, scaling, SLOTS)
    figures = []
    for rate in (100, 200):
        rounds = [(converse(sticky, rate, seed), converse(plain, rate, seed)) for seed in range(bench.runs)]
        for name, unit, field in (("hits", "%", "hit_percent"), ("p95", "ms", "p95_ms"), ("p99", "ms", "p99_ms")):
            own, other = ([getattr(tries[side], field) for tries in rounds] for side in (0, 1))
            figures.append(Figure(f"{name} at {rate} requests a second", unit, own, Reference("none", other)))
    return figures


def routing_cost(bench: Bench) -> list[Figure]:
    """The throughput of one pod with a rate limit that is never reached, and with affinity, beside that with neither."""
    plain = deploy(bench, "plain", {}, ONE_POD)
    sites = {
        "a rate limit": deploy(bench, "limited", {"ebb.dev/rate-limit": "1000000/s per client"}, ONE_POD),
        "a new cookie for each request": deploy(bench, "sticky", {"ebb.dev/affinity": "cookie"}, ONE_POD),
    }
    rounds = [[site.load(32).per_second for site in (plain, *sites.values())] for _ in range(bench.runs)]
    reference, *rates = zip(*rounds, strict=True)
    return [
        Figure(f"throughput with {name}", "req/s", tries, Reference("without", reference))
        for name, tries in zip(sites, rates, strict=True)
    ]
