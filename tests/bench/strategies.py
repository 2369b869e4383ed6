"""The scenarios for the bundled rollout strategies."""

import http.client
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from threading import Event

from bench import Bench
from figures import Figure, Reference
from routing import deploy
from timing import until
from traffic import Site
from warm import ONE_POD

CLIENTS = 10


def under_load(site: Site, rate: int, action: Callable[[], object]) -> tuple[int, float]:
    """The requests that fail during `action`, and the longest that one takes, in milliseconds."""
    done = Event()

    def client(number: int) -> tuple[int, float]:
        due, failures, longest = time.monotonic() + number / rate, 0, 0.0
        with closing(http.client.HTTPConnection(site.address, timeout=120)) as connection:
            while not done.wait(max(0, due - time.monotonic())):
                sent = time.monotonic()
                connection.request("GET", "/", headers={"Host": site.host})
                response = connection.getresponse()
                response.read()
                failures, longest = failures + (response.status != 200), max(longest, time.monotonic() - sent)
                due += CLIENTS / rate
        return failures, longest * 1000

    with ThreadPoolExecutor(CLIENTS) as pool:
        clients = [pool.submit(client, number) for number in range(CLIENTS)]
        try:
            action()
        finally:
            done.set()
    failures, longest = zip(*(one.result() for one in clients), strict=True)
    return sum(failures), max(longest)


def release(bench: Bench, name: str, variables: dict[str, str], condition: str, reason: str) -> Callable[[], None]:
    """Changes the template, and waits until the new Revision's rollout has ended in this way."""
    path = f"{bench.services}/{name}"

    def has_ended() -> bool:
        service = bench.api.get(path)
        status = service["status"]
        newest = status["latestCreatedRevisionName"]
        return status["observedGeneration"] == service["metadata"]["generation"] and any(
            (one["type"], one.get("reason")) == (condition, reason)
            and one["message"].startswith(f'Revision "{newest}"')
            for one in status["conditions"]
        )

    def run() -> None:
        env = [{"name": key, "value": value} for key, value in {**variables, "AT": str(time.time())}.items()]
        spec = {"containers": [{"image": bench.image, "env": env}]}
        bench.api.call("PATCH", path, {"spec": {"template": {"spec": spec}}})
        until(f"{name} has {reason}", has_ended, every=0.25)
        # The proxies follow a moment later.
        time.sleep(1)

    return run


def strategies(bench: Bench) -> list[Figure]:
    """What clients see of a bad release under `canary`, and of a good one under `replace`."""
    site, figures = deploy(bench, "canary", {"ebb.dev/rollout": "canary"}, ONE_POD), []
    bad = release(bench, "canary", {"FAIL_EVERY": "3"}, "Ready", "RolledBack")
    for rate in (100, 1000):
        failures = [under_load(site, rate, bad)[0] for _ in range(bench.runs)]
        figures.append(Figure(f"canary: failures of a bad release at {rate:,} requests a second", "requests", failures))

    site = deploy(bench, "replace", {"ebb.dev/rollout": "replace", "rollout.ebb.dev/settle-time": "1s"}, ONE_POD)
    good = release(bench, "replace", {}, "RolledOut", "Finished")
    rounds = [(*under_load(site, 100, good), bench.start_bare_pod().start_ms) for _ in range(bench.runs)]
    lost, waits, bare = zip(*rounds, strict=True)
    name = f"replace: longest wait with one pod; {sum(lost)} requests failed"
    return [*figures, Figure(name, "ms", waits, Reference("a bare pod listens", bare))]
