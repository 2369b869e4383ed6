"""The scenarios. Each alternates its tries with those of its reference, so that drift affects both alike."""

import time
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from threading import Event

from admission import admission
from bench import Bench
from bodies import bodies
from build import build
from figures import Figure, Reference
from fleet import crowd, fleet, secrets
from ingress import ingress
from internal_tls import internal_tls
from local_tls import local_tls
from metrics import metrics
from model import model
from processes import private_kib
from routing import affinity, routing_cost
from standby import standby
from standby_cycles import standby_cycles
from strategies import strategies
from timing import now_ms, stagger, until
from warm import strain, warm
from wasm_fleet import wasm_fleet
from wasm_restarts import wasm_restarts
from wasm_wake import wasm_wake
from wasm_warm import wasm_siblings, wasm_warm

BARE_POD = "a bare pod listens"
ROLES = ("controller", "proxy", "operator")
BURST_REQUESTS = 10
BURST_REQUEST_MS = 5000
# A burst is hardest for a policy that has seen nothing but quiet.
QUIET_SECONDS = 10
ROLLOUT_CLIENTS = 8
ROLLOUT_LIMIT_SECONDS = 600


def time_beside_bare_pods(bench: Bench, name: str, action: Callable[[int], object]) -> Figure:
    """Time `action`, which is given the number of the try."""
    times, bare = [], []
    for run in range(bench.runs):
        stagger(run, bench.runs)
        start = now_ms()
        action(run)
        times.append(now_ms() - start)
        stagger(run, bench.runs)
        bare.append(bench.start_bare_pod().start_ms)
    return Figure(name, "ms", times, Reference(BARE_POD, bare))


def memory(bench: Bench) -> list[Figure]:
    """Resident memory of the platform's pods with no Services, and of the helper in an app's pod."""
    idle = bench.resident_mib()
    parts = [Figure(f"the {role}'s", "MiB", [private_kib(f"/ebb {role}") / 1024]) for role in ROLES]
    bench.deploy("memory", {"min-scale": "1"})
    helper = Figure("private, a helper", "KiB", [private_kib("/ebb-pod")])
    return [Figure("resident, idle", "MiB", [idle]), *parts, helper]


def cold(bench: Bench) -> list[Figure]:
    """A request to a Service that has gone to zero pods."""
    sites = [bench.deploy(f"cold-{run}", {"window": "6s"}) for run in range(bench.runs)]
    bench.until_no_pods()
    after_listening = []

    def wake(run: int) -> None:
        listening = sites[run].get().listening_ms
        after_listening.append(now_ms() - listening)

    return [
        time_beside_bare_pods(bench, "first answer at zero", wake),
        Figure("of which after the app listened", "ms", after_listening),
    ]


def deploy(bench: Bench) -> list[Figure]:
    """From creating a Service until it is Ready and answers."""
    return [time_beside_bare_pods(bench, "Ready and answering", lambda run: bench.deploy(f"deploy-{run}", {}))]


def burst(bench: Bench) -> list[Figure]:
    """Ten 5 s requests at once to one pod that takes two; the best is one pod's start plus 5 s."""
    site = bench.deploy("burst", {"min-scale": "1"}, concurrency=2)
    best = bench.start_bare_pod().start_ms + BURST_REQUEST_MS
    time.sleep(QUIET_SECONDS)
    start = now_ms()
    with ThreadPoolExecutor(BURST_REQUESTS) as pool:
        answers = list(pool.map(site.get, [BURST_REQUEST_MS] * BURST_REQUESTS))
    return [
        Figure("all answered", "ms", [now_ms() - start], Reference(f"{BARE_POD}, plus one request", [best])),
        Figure("spread over", "pods", [len({answer.pod for answer in answers})]),
        Figure("most at once in a pod", "requests", [max(answer.peak_in_flight for answer in answers)]),
    ]


def rollout(bench: Bench) -> list[Figure]:
    """From changing the template until the new revision answers, under steady load."""
    site = bench.deploy("rollout", {"min-scale": "1"})
    deadline, done = time.monotonic() + ROLLOUT_LIMIT_SECONDS, Event()

    def client() -> list[bool]:
        answered = []
        while not done.is_set() and time.monotonic() < deadline:
            answered.append(site.try_get(sleep_ms=50) is not None)
        return answered

    def roll(run: int) -> None:
        change = {"spec": {"template": {"metadata": {"labels": {"run": str(run)}}}}}
        bench.api.call("PATCH", f"{bench.services}/rollout", change)
        revision = f"rollout-{run + 2:05}"
        until(f"{revision} answers", lambda: (answer := site.try_get()) and answer.revision == revision)

    with ThreadPoolExecutor(ROLLOUT_CLIENTS) as pool:
        clients = [pool.submit(client) for _ in range(ROLLOUT_CLIENTS)]
        try:
            figure = time_beside_bare_pods(bench, "new revision answers", roll)
        finally:
            done.set()
    answered = [outcome for future in clients for outcome in future.result()]
    return [figure, Figure(f"failed, of {len(answered):,}", "requests", [answered.count(False)])]


def zero(bench: Bench) -> list[Figure]:
    """From the last request until the pods are gone, with a 6 s window."""

    def idle_out(run: int) -> float:
        start = now_ms()
        bench.until_no_pods(f"serving.knative.dev/service=zero-{run}")
        return now_ms() - start

    with ThreadPoolExecutor(bench.runs) as pool:
        waits = []
        for run in range(bench.runs):
            bench.deploy(f"zero-{run}", {"window": "6s"})
            waits.append(pool.submit(idle_out, run))
    return [Figure("pods gone", "ms", [wait.result() for wait in waits], Reference("the window", [6000]))]


# Idle memory comes first, before anything has grown a heap.
SCENARIOS: dict[str, Callable[[Bench], Iterable[Figure]]] = {
    scenario.__name__: scenario
    for scenario in (
        *(memory, secrets, warm, metrics, cold, deploy, burst, rollout, zero, admission, build),
        *(standby, standby_cycles, strategies, affinity, routing_cost),
        *(fleet, crowd, strain, bodies, ingress, internal_tls, local_tls, model),
        *(wasm_wake, wasm_warm, wasm_siblings, wasm_restarts, wasm_fleet),
    )
}
