"""The scenarios with many objects."""

import re
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from bench import Bench
from figures import Figure, Reference
from kubernetes import Api, is_ready, kubectl
from timing import now_ms, stagger, until

SECRETS = 1000
IDLE_SECONDS = 15
# Leases are renewed for as long as anything runs.
WRITE = re.compile(
    r'^apiserver_request_total\{(?!.*"leases").*verb="(?:POST|PUT|PATCH|APPLY|DELETE)".*\} (\S+)$', re.MULTILINE
)


def writes() -> float:
    """The number of writes that the API server has had from all clients."""
    return sum(map(float, WRITE.findall(kubectl("get", "--raw", "/metrics"))))


def create_fleet(bench: Bench) -> None:
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda number: bench.create(f"fleet-{number}", {"initial-scale": "0"}), range(bench.fleet)))


def is_ready_at(api: Api, path: str) -> bool:
    return is_ready(api.get(path))


def until_all_ready(bench: Bench, last: str) -> None:
    """Lists seldom: a list costs the API server in proportion to its length, at the expense of what is measured."""
    waiting = [last]
    while waiting:
        path = f"{bench.services}/{waiting[-1]}"
        until(f"{path} is Ready", partial(is_ready_at, bench.api, path), every=0.5, limit=900)
        time.sleep(0.5)
        waiting = [one["metadata"]["name"] for one in bench.api.items(bench.services) if not is_ready(one)]


def fleet(bench: Bench) -> list[Figure]:
    """Many Services with no pods, created at once, until all are Ready; then the memory, and whether all is quiet."""
    before, start = writes(), now_ms()
    create_fleet(bench)
    until_all_ready(bench, f"fleet-{bench.fleet - 1}")
    ready, memory = now_ms() - start, bench.resident_mib()
    settled = writes()
    time.sleep(IDLE_SECONDS)
    return [
        Figure(f"{bench.fleet:,} Services Ready", "ms", [ready]),
        Figure(f"resident, {bench.fleet:,} Services", "MiB", [memory]),
        Figure("for each Service", "writes", [(settled - before) / bench.fleet]),
        Figure(f"in {IDLE_SECONDS} s after that", "writes", [writes() - settled]),
    ]


def crowd(bench: Bench) -> list[Figure]:
    """A request to a Service at zero pods, while many Services are being created and while none are."""
    sites = [bench.deploy(f"crowd-{run}", {"window": "6s"}) for run in range(2 * bench.runs)]
    bench.until_no_pods()

    def wake(run: int) -> float:
        stagger(run, bench.runs)
        start = now_ms()
        sites.pop().get()
        return now_ms() - start

    def create() -> None:
        create_fleet(bench)
        until_all_ready(bench, f"fleet-{bench.fleet - 1}")

    quiet, crowded = [wake(run) for run in range(bench.runs)], []
    with ThreadPoolExecutor(1) as pool:
        creation = pool.submit(create)
        for run in range(bench.runs):
            waited = wake(run)
            if not creation.done():
                crowded.append(waited)
        creation.result()
    return [
        Figure(f"first answer at zero, beside {bench.fleet:,} new Services", "ms", crowded, Reference("quiet", quiet))
    ]


def secrets(bench: Bench) -> list[Figure]:
    """Resident memory of the platform's pods once there are many Secrets that it has no use for."""
    path, before = f"/api/v1/namespaces/{bench.namespace}/secrets", bench.resident_mib()
    for number in range(SECRETS):
        bench.api.call("POST", path, {"metadata": {"name": f"other-{number}"}, "stringData": {"key": "x" * 8192}})
    after = bench.resident_mib()
    bench.api.call("DELETE", path)
    return [Figure(f"resident, {SECRETS:,} Secrets of 8 KiB", "MiB", [after], Reference("before", [before]))]
